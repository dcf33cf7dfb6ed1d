// A nested Tidemark stack for each table, with all archives in one existing bucket.
// See "CDK" in docs/reference/deploying.md.
import { App, CfnOutput, CfnStack, Stack } from "aws-cdk-lib";
import { Asset } from "aws-cdk-lib/aws-s3-assets";

const bucket = "backups";
const streams: Record<string, string> = {
  orders: "arn:aws:dynamodb:us-east-1:123456789012:table/orders/stream/2026-03-01T00:00:00.000",
  countries: "", // no stream, so snapshots only
};

const parent = new Stack(new App(), "tidemark");
const template = new Asset(parent, "Template", { path: "dist/tidemark-template.json" });
for (const [table, stream] of Object.entries(streams)) {
  const stack = new CfnStack(parent, table, {
    templateUrl: template.httpUrl,
    parameters: {
      CodeBucket: bucket, CodePrefix: "code/",
      ArchiveBucket: bucket, ArchivePrefix: "tables/",
      TableName: table, StreamArn: stream,
    },
  });
  new CfnOutput(parent, `${table}Stack`, { value: stack.ref }); // for tidemark --stack
}
