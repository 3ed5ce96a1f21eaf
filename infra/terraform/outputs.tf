output "function_arn" {
  value = aws_lambda_function.hivedrop.arn
}

output "role_arn" {
  description = "For bucket policies, key policies and Lake Formation."
  value       = aws_iam_role.hivedrop.arn
}

output "alarm_topic_arn" {
  value = aws_sns_topic.alarms.arn
}
