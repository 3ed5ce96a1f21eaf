"""What IAM asks of each call, and what the function's role is meant to grant."""

import json
import re
from urllib.parse import unquote, urlsplit

# Every end-to-end test holds the function's calls to these, and `test_deploy.py` holds the role to them.
USED = {
    "s3:ListBucket",
    "s3:GetObject",
    "s3:PutObject",
    "s3:DeleteObject",
    "s3:AbortMultipartUpload",
    "events:PutEvents",
    "glue:GetDatabase",
    "glue:GetTable",
    "glue:GetTables",
    "glue:GetPartitions",
    "glue:BatchGetPartition",
    "glue:BatchCreatePartition",
    "glue:BatchUpdatePartition",
    "glue:BatchDeletePartition",
    "glue:UpdateTable",
}
UNUSED = {
    "glue:GetPartition": "Glue checks it too on BatchGetPartition",
    "glue:UpdatePartition": "Glue checks it too on BatchUpdatePartition",
    "glue:DeletePartition": "Glue may check it too on BatchDeletePartition",
    "logs:CreateLogStream": "Lambda writes the function's log with its role",
    "logs:PutLogEvents": "Lambda writes the function's log with its role",
    "sqs:SendMessage": "Lambda sends failed events to the failure queue with it",
    "sqs:ReceiveMessage": "Lambda polls the queue with it, under TRIGGER=queue",
    "sqs:DeleteMessage": "Lambda polls the queue with it, under TRIGGER=queue",
    "sqs:GetQueueAttributes": "Lambda polls the queue with it, under TRIGGER=queue",
    "kms:Decrypt": "S3 calls it for the function, to read and to upload in parts",
    "kms:Encrypt": "Glue calls it for the function, to write to an encrypted catalog",
    "kms:GenerateDataKey": "S3 calls it for the function, to write",
}


def needed(call, body):
    """Each action with its resource."""
    if call == "AWSEvents.PutEvents":
        return {("events:PutEvents", "arn:aws:events:us-east-1:123456789012:event-bus/default")}
    if call == "AWSGlue.GetDatabase":
        resources = ["catalog", f"database/{json.loads(body)['Name']}"]
        return {("glue:GetDatabase", f"arn:aws:glue:us-east-1:123456789012:{name}") for name in resources}
    if call.startswith("AWSGlue."):
        request = json.loads(body)
        database, table = (
            request.get("DatabaseName"),
            request.get("TableName", request.get("TableInput", request).get("Name", "any")),
        )
        resources = ["catalog", f"database/{database}", f"table/{database}/{table}"]
        return {
            (call.replace("AWSGlue.", "glue:"), f"arn:aws:glue:us-east-1:123456789012:{name}") for name in resources
        }
    method, address = call.split(" ")
    path, query = unquote(urlsplit(address).path).strip("/"), urlsplit(address).query
    if query.startswith("delete"):
        return {
            ("s3:DeleteObject", f"arn:aws:s3:::{path}/{key}") for key in re.findall("<Key>(.*?)</Key>", body.decode())
        }
    if "/" not in path:
        action = "ListBucket" if "list-type" in query else f"{method} {query}"
    elif method in ("GET", "HEAD"):
        action = "GetObjectVersion" if "versionId" in query else "GetObject"
    elif method == "DELETE":
        action = "AbortMultipartUpload" if "uploadId" in query else "DeleteObject"
    else:
        action = "PutObject"
    return {(f"s3:{action}", f"arn:aws:s3:::{path}")}
