# A rule for each source folder. They are known by their place in the list, since a bucket's name may not be known yet.
resource "aws_cloudwatch_event_rule" "objects" {
  count = length(var.sources)
  name  = "${var.name}-objects-${count.index}"
  event_pattern = jsonencode({
    source      = ["aws.s3"]
    detail-type = ["Object Created", "Object Deleted"]
    detail = {
      bucket = { name = [var.sources[count.index].bucket] }
      # AWS does not say whether an event's key is encoded.
      object = { key = [
        for prefix in distinct([var.sources[count.index].prefix, replace(urlencode(var.sources[count.index].prefix), "%2F", "/")]) :
        { prefix = prefix }
      ] }
    }
  })
}

resource "aws_lambda_permission" "objects" {
  count         = local.is_queued ? 0 : length(var.sources)
  statement_id  = "objects-${count.index}"
  function_name = aws_lambda_function.hivedrop.function_name
  action        = "lambda:InvokeFunction"
  principal     = "events.amazonaws.com"
  source_arn    = aws_cloudwatch_event_rule.objects[count.index].arn
}

resource "aws_cloudwatch_event_target" "objects" {
  count     = length(var.sources)
  rule      = aws_cloudwatch_event_rule.objects[count.index].name
  target_id = "function"
  arn       = local.is_queued ? aws_sqs_queue.events[0].arn : aws_lambda_function.hivedrop.arn

  depends_on = [aws_lambda_permission.objects, aws_sqs_queue_policy.events]
}

resource "aws_cloudwatch_event_rule" "check" {
  name                = "${var.name}-check"
  schedule_expression = "rate(1 hour)"
}

resource "aws_lambda_permission" "check" {
  statement_id  = "check"
  function_name = aws_lambda_function.hivedrop.function_name
  action        = "lambda:InvokeFunction"
  principal     = "events.amazonaws.com"
  source_arn    = aws_cloudwatch_event_rule.check.arn
}

resource "aws_cloudwatch_event_target" "check" {
  rule      = aws_cloudwatch_event_rule.check.name
  target_id = "function"
  arn       = aws_lambda_function.hivedrop.arn

  depends_on = [aws_lambda_permission.check]
}

# Without these, an upgrade would make the hourly check anew under the name that it still has.
moved {
  from = aws_cloudwatch_event_rule.trigger["check"]
  to   = aws_cloudwatch_event_rule.check
}

moved {
  from = aws_lambda_permission.trigger["check"]
  to   = aws_lambda_permission.check
}

moved {
  from = aws_cloudwatch_event_target.trigger["check"]
  to   = aws_cloudwatch_event_target.check
}
