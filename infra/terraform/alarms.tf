resource "aws_sns_topic" "alarms" {
  name = "${var.name}-alarms"
}

resource "aws_sns_topic_subscription" "email" {
  count     = var.alarm_email == "" ? 0 : 1
  topic_arn = aws_sns_topic.alarms.arn
  protocol  = "email"
  endpoint  = var.alarm_email
}

resource "aws_cloudwatch_metric_alarm" "failure_queue" {
  alarm_name          = "${var.name}-failure-queue"
  alarm_description   = "An event has used up its retries. Run `hivedrop status`, fix the cause, then `hivedrop load`."
  namespace           = "AWS/SQS"
  metric_name         = "ApproximateNumberOfMessagesVisible"
  dimensions          = { QueueName = aws_sqs_queue.failures.name }
  statistic           = "Maximum"
  period              = 60
  evaluation_periods  = 1
  comparison_operator = "GreaterThanThreshold"
  threshold           = 0
  treat_missing_data  = "notBreaching"
  alarm_actions       = [aws_sns_topic.alarms.arn]
}

resource "aws_cloudwatch_metric_alarm" "loads" {
  for_each = {
    failed-loads = {
      metric      = "failed"
      period      = 300
      description = "A load failed, and may yet succeed on a retry. The function's log says why."
    }
    rejected-files = {
      metric      = "rejected"
      period      = 300
      description = "A file is bad, and none of it was published. `hivedrop status` says why."
    }
    held-files = {
      metric      = "held"
      period      = 300
      description = "A file is good, but loading it might be a mistake. `hivedrop status` says why, and how to approve it."
    }
    rejected-rows = {
      metric      = "rows_rejected"
      period      = 300
      description = "A file had bad rows. `hivedrop status` says where they are listed."
    }
    unrouted-files = {
      metric      = "unrouted"
      period      = 300
      description = "A file arrived that no table takes. The function's log names it."
    }
    new-columns = {
      metric      = "files_with_new_columns"
      period      = 300
      description = "A file has a field that no column takes, so its values were left out. `hivedrop status` names it."
    }
    needs-attention = {
      metric      = "needs_attention"
      period      = 3600
      description = "The hourly check found a late table, or recent files that need attention. Run `hivedrop status --problems`."
    }
  }

  alarm_name          = "${var.name}-${each.key}"
  alarm_description   = each.value.description
  namespace           = "hivedrop"
  metric_name         = each.value.metric
  dimensions          = { function = var.name }
  statistic           = "Sum"
  period              = each.value.period
  evaluation_periods  = 1
  comparison_operator = "GreaterThanThreshold"
  threshold           = 0
  treat_missing_data  = "notBreaching"
  alarm_actions       = [aws_sns_topic.alarms.arn]
}
