# hivedrop on an existing bucket, with one table. Any further table under these two prefixes needs no deployment.

variable "bucket" {
  type = string
}

variable "package" {
  type    = string
  default = "../../../target/package/hivedrop-lambda-x86_64.zip"
}

module "hivedrop" {
  source    = "./.."
  package   = var.package
  databases = [aws_glue_catalog_database.sales.name]
  sources   = [{ bucket = var.bucket, prefix = "incoming/" }]
  tables    = [{ bucket = var.bucket, prefix = "tables/" }]
}

# This replaces all of the bucket's notifications. If you manage them elsewhere, add `eventbridge = true` there instead.
resource "aws_s3_bucket_notification" "events" {
  bucket      = var.bucket
  eventbridge = true
}

resource "aws_glue_catalog_database" "sales" {
  name = "sales"

  # Terraform would otherwise erase any settings that tables keep on their database.
  lifecycle {
    ignore_changes = [parameters]
  }
}

resource "aws_glue_catalog_table" "orders" {
  database_name = aws_glue_catalog_database.sales.name
  name          = "orders"
  table_type    = "EXTERNAL_TABLE"
  parameters = {
    EXTERNAL                  = "TRUE"
    "hivedrop.source"         = "s3://${var.bucket}/incoming/orders/"
    "hivedrop.column.dt.from" = "date(ordered_at)"
  }

  partition_keys {
    name = "dt"
    type = "date"
  }

  storage_descriptor {
    location      = "s3://${var.bucket}/tables/orders/"
    input_format  = "org.apache.hadoop.hive.ql.io.parquet.MapredParquetInputFormat"
    output_format = "org.apache.hadoop.hive.ql.io.parquet.MapredParquetOutputFormat"

    ser_de_info {
      serialization_library = "org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe"
    }

    dynamic "columns" {
      for_each = [["order_id", "bigint"], ["customer", "string"], ["total", "decimal(10,2)"], ["ordered_at", "timestamp"]]
      content {
        name = columns.value[0]
        type = columns.value[1]
      }
    }
  }
}
