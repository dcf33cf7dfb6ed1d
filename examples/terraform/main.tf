# A Tidemark stack for each of a list of tables, with all archives in one new bucket.
# See "Terraform" in docs/reference/deploying.md.

terraform {
  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = "~> 6.0"
    }
  }
}

variable "release" {
  description = "The folder that holds a release's tidemark-template.json and zips."
  type        = string
}

variable "bucket" {
  description = "The name of the bucket to make."
  type        = string
}

variable "tables" {
  description = "Existing tables in this account and region."
  type        = list(string)
}

variable "parameters" {
  description = "Further parameters for every stack, such as Keep or AlarmTopicArn."
  type        = map(string)
  default     = {}
}

locals {
  template = "${var.release}/tidemark-template.json"
}

resource "aws_s3_bucket" "this" {
  bucket = var.bucket

  lifecycle {
    prevent_destroy = true
  }
}

# As in the bucket that a stack makes, a deleted object can be recovered for a week.
resource "aws_s3_bucket_versioning" "this" {
  bucket = aws_s3_bucket.this.id

  versioning_configuration {
    status = "Enabled"
  }
}

resource "aws_s3_bucket_lifecycle_configuration" "this" {
  bucket = aws_s3_bucket_versioning.this.bucket

  rule {
    id     = "old-versions"
    status = "Enabled"

    filter {}
    noncurrent_version_expiration {
      noncurrent_days = 7
    }
    expiration {
      expired_object_delete_marker = true
    }
    abort_incomplete_multipart_upload {
      days_after_initiation = 7
    }
  }
}

resource "aws_s3_object" "function" {
  for_each = fileset(var.release, "tidemark-function-*.zip")

  bucket = aws_s3_bucket_versioning.this.bucket
  key    = "code/${each.key}"
  source = "${var.release}/${each.key}"

  # The old zips stay until every stack is updated, since a rollback needs them.
  lifecycle {
    create_before_destroy = true
  }
}

# Terraform updates a stack when the template's URL changes, so the key has its checksum.
resource "aws_s3_object" "template" {
  bucket = aws_s3_bucket_versioning.this.bucket
  key    = "code/tidemark-template-${filesha256(local.template)}.json"
  source = local.template
}

data "aws_dynamodb_table" "this" {
  for_each = toset(var.tables)

  name = each.key
}

resource "aws_cloudformation_stack" "tidemark" {
  for_each = data.aws_dynamodb_table.this

  name         = "tidemark-${replace(each.key, "/[_.]/", "-")}"
  template_url = "https://${aws_s3_bucket.this.bucket_regional_domain_name}/${aws_s3_object.template.key}"
  capabilities = ["CAPABILITY_IAM"]

  parameters = merge({
    CodeBucket    = var.bucket
    CodePrefix    = "code/"
    ArchiveBucket = var.bucket
    ArchivePrefix = "tables/"
    TableName     = each.key
    StreamArn     = each.value.stream_enabled ? each.value.stream_arn : ""
    TableKeyArns  = join(",", compact(each.value.server_side_encryption[*].kms_key_arn))
  }, var.parameters)

  depends_on = [aws_s3_object.function]
}

output "archives" {
  description = "The prefix to give to tidemark status."
  value       = "s3://${var.bucket}/tables/"
}

output "stacks" {
  description = "Each table's stack outputs, such as Version and AlarmTopic."
  value       = { for table, stack in aws_cloudformation_stack.tidemark : table => stack.outputs }
}
