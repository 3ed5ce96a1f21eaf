variable "name" {
  description = "The name of the function, and the start of every other name."
  type        = string
  default     = "hivedrop"
}

variable "package" {
  description = "The path of the zip from `make package`."
  type        = string
}

variable "architecture" {
  description = "The zip's: x86_64 or arm64."
  type        = string
  default     = "x86_64"
}

variable "databases" {
  description = "The Glue databases to serve, with those of source tables and lookups."
  type        = list(string)
}

variable "sources" {
  description = "The folders to watch and read. Each bucket must send its events to EventBridge."
  type        = list(object({ bucket = string, prefix = string }))
  validation {
    condition     = length(var.sources) > 0 && alltrue([for folder in var.sources : can(regex("^([^/].*/)?$", folder.prefix))])
    error_message = "Give at least one, each with a prefix like incoming/."
  }
}

variable "tables" {
  description = "The folders that hold the tables."
  type        = list(object({ bucket = string, prefix = string }))
  validation {
    condition     = length(var.tables) > 0 && alltrue([for folder in var.tables : can(regex("^([^/].*/)?$", folder.prefix))])
    error_message = "Give at least one, each with a prefix like tables/."
  }
}

variable "updated_tables" {
  description = "The Iceberg tables and those with hivedrop.extra_columns = add, like sales.orders or sales.*."
  type        = list(string)
  default     = []
}

variable "memory_mb" {
  description = "Lambda gives one whole processor at the default."
  type        = number
  default     = 1769
}

variable "kms_key_arns" {
  description = "The keys of the buckets and of the Glue catalog."
  type        = list(string)
  default     = []
}

variable "encryption" {
  description = "AES256, aws:kms or a key's ARN, if a bucket policy demands that header."
  type        = string
  default     = ""
}

variable "alarm_email" {
  description = "Who hears of alarms. SNS asks them to confirm."
  type        = string
  default     = ""
}
