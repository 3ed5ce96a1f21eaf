# A rule for each bucket, since one pattern would pair every bucket with every prefix.
locals {
  prefixes = { for folder in var.sources : folder.bucket => folder.prefix... }
  rules = merge(
    { check = { schedule = "rate(1 hour)", pattern = null } },
    { for bucket, prefixes in local.prefixes : "objects-${substr(sha256(bucket), 0, 8)}" => {
      schedule = null
      pattern = jsonencode({
        source      = ["aws.s3"]
        detail-type = ["Object Created", "Object Deleted"]
        detail = {
          bucket = { name = [bucket] }
          object = { key = [for prefix in local.spellings[bucket] : { prefix = prefix }] }
        }
      })
    } },
  )
  # AWS does not say whether an event's key is encoded.
  spellings = { for bucket, prefixes in local.prefixes : bucket => distinct(flatten([
    for prefix in prefixes : [prefix, replace(urlencode(prefix), "%2F", "/")]
  ])) }
}

resource "aws_cloudwatch_event_rule" "trigger" {
  for_each            = local.rules
  name                = "${var.name}-${each.key}"
  schedule_expression = each.value.schedule
  event_pattern       = each.value.pattern
}

resource "aws_lambda_permission" "trigger" {
  for_each      = local.rules
  statement_id  = each.key
  function_name = aws_lambda_function.hivedrop.function_name
  action        = "lambda:InvokeFunction"
  principal     = "events.amazonaws.com"
  source_arn    = aws_cloudwatch_event_rule.trigger[each.key].arn
}

resource "aws_cloudwatch_event_target" "trigger" {
  for_each  = local.rules
  rule      = aws_cloudwatch_event_rule.trigger[each.key].name
  target_id = "function"
  arn       = aws_lambda_function.hivedrop.arn

  depends_on = [aws_lambda_permission.trigger]
}
