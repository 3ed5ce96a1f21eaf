# Under trigger = "queue", events go through SQS, ten at a time, to a capped number of functions.
locals {
  is_queued = var.trigger == "queue"
}

resource "aws_sqs_queue" "events" {
  count = local.is_queued ? 1 : 0
  name  = "${var.name}-events"
  # As Lambda advises.
  visibility_timeout_seconds = 6 * var.timeout_seconds
  message_retention_seconds  = 1209600
  sqs_managed_sse_enabled    = true
  redrive_policy             = jsonencode({ deadLetterTargetArn = aws_sqs_queue.failures.arn, maxReceiveCount = 3 })
}

resource "aws_sqs_queue_policy" "events" {
  count     = length(aws_sqs_queue.events)
  queue_url = aws_sqs_queue.events[0].url
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect    = "Allow"
      Principal = { Service = "events.amazonaws.com" }
      Action    = "sqs:SendMessage"
      Resource  = aws_sqs_queue.events[0].arn
      Condition = { ArnEquals = { "aws:SourceArn" = aws_cloudwatch_event_rule.objects[*].arn } }
    }]
  })
}

resource "aws_lambda_event_source_mapping" "events" {
  count                   = length(aws_sqs_queue.events)
  event_source_arn        = aws_sqs_queue.events[0].arn
  function_name           = aws_lambda_function.hivedrop.arn
  batch_size              = 10
  function_response_types = ["ReportBatchItemFailures"]

  scaling_config {
    maximum_concurrency = var.queue_concurrency
  }
}
