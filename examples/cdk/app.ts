// A Tidemark stack for each table, with all archives in one existing bucket.
// See "CDK" in docs/deploying.md.
import { App, Stack } from "aws-cdk-lib";
import { CfnInclude } from "aws-cdk-lib/cloudformation-include";

const bucket = "backups";
const streams: Record<string, string> = {
  orders: "arn:aws:dynamodb:us-east-1:123456789012:table/orders/stream/2026-03-01T00:00:00.000",
  countries: "", // no stream, so snapshots only
};

const app = new App();
for (const [table, stream] of Object.entries(streams)) {
  new CfnInclude(new Stack(app, `tidemark-${table.replace(/[_.]/g, "-")}`), "Tidemark", {
    templateFile: "dist/tidemark-template.json",
    parameters: {
      CodeBucket: bucket, CodePrefix: "code/",
      ArchiveBucket: bucket, ArchivePrefix: "tables/",
      TableName: table, StreamArn: stream,
    },
  });
}
