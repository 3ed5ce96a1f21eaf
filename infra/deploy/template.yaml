AWSTemplateFormatVersion: "2010-09-09"
Description: Everything around the hivedrop function, which cargo-lambda deploys. Managed by `make deploy`.

Parameters:
  FunctionName:
    Type: String
  FunctionExists:
    Type: String
    AllowedValues: ["true", "false"]
    Description: The function needs this stack's role, so what needs the function comes in a second update.
  Trigger:
    Type: String
    AllowedValues: [direct, queue, none]
  QueueConcurrency:
    Type: Number
    MinValue: 2
    MaxValue: 1000
  SourceBucket:
    Type: String
  OutputBucket:
    Type: String
  ReadArns:
    Type: String
    Description: The sources, the lookups, the tables and the ledger. Separated by commas, as are the lists below.
  WriteArns:
    Type: String
    Description: The tables and the ledger.
  GlueArns:
    Type: String
    Description: The catalog, the databases and their tables.
  GrowingTableArns:
    Type: String
    Description: The tables that have hivedrop.extra_columns = add, their databases and the catalog. May be empty.
  KmsKeyArns:
    Type: String
    Description: May be empty.
  AlarmEmail:
    Type: String
    Description: May be empty.
  Settings:
    Type: String
    Description: What `make deploy` was given, for its next run and for `make undeploy`.

Conditions:
  HasFunction: !Equals [!Ref FunctionExists, "true"]
  HasQueue: !Equals [!Ref Trigger, queue]
  WiresQueue: !And [{ Condition: HasFunction }, { Condition: HasQueue }]
  WiresBucket: !And [{ Condition: HasFunction }, !Equals [!Ref Trigger, direct]]
  HasGrowingTables: !Not [!Equals [!Ref GrowingTableArns, ""]]
  HasKmsKey: !Not [!Equals [!Ref KmsKeyArns, ""]]
  HasAlarmEmail: !Not [!Equals [!Ref AlarmEmail, ""]]

Resources:
  Role:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: { Service: lambda.amazonaws.com }
            Action: sts:AssumeRole
      Policies:
        - PolicyName: hivedrop
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              # On the whole bucket, since without it S3 reports a missing object as denied.
              - Effect: Allow
                Action: [s3:ListBucket]
                Resource:
                  - !Sub arn:${AWS::Partition}:s3:::${SourceBucket}
                  - !Sub arn:${AWS::Partition}:s3:::${OutputBucket}
              - Effect: Allow
                Action: [s3:GetObject]
                Resource: !Split [",", !Ref ReadArns]
              - Effect: Allow
                Action: [s3:PutObject, s3:DeleteObject, s3:AbortMultipartUpload]
                Resource: !Split [",", !Ref WriteArns]
              - Effect: Allow
                Action:
                  - glue:GetTable
                  - glue:GetTables
                  - glue:BatchGetPartition
                  - glue:GetPartition
                  - glue:BatchCreatePartition
                  - glue:BatchUpdatePartition
                  - glue:UpdatePartition
                  - glue:BatchDeletePartition
                  - glue:DeletePartition
                Resource: !Split [",", !Ref GlueArns]
              - !If
                - HasGrowingTables
                - Effect: Allow
                  Action: [glue:UpdateTable]
                  Resource: !Split [",", !Ref GrowingTableArns]
                - !Ref AWS::NoValue
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: [!Sub "arn:${AWS::Partition}:logs:${AWS::Region}:${AWS::AccountId}:log-group:${Logs}:*"]
              - Effect: Allow
                Action: [sqs:SendMessage]
                Resource: [!GetAtt Failures.Arn]
              - !If
                - HasQueue
                - Effect: Allow
                  Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:GetQueueAttributes]
                  Resource: [!GetAtt Events.Arn]
                - !Ref AWS::NoValue
              - !If
                - HasKmsKey
                - Effect: Allow
                  Action: [kms:Decrypt, kms:GenerateDataKey]
                  Resource: !Split [",", !Ref KmsKeyArns]
                  Condition:
                    StringLike: { kms:ViaService: "s3.*.amazonaws.com*" }
                - !Ref AWS::NoValue

  Logs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /aws/lambda/${FunctionName}
      RetentionInDays: 30

  Failures:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: !Sub ${FunctionName}-failures
      MessageRetentionPeriod: 1209600
      SqsManagedSseEnabled: true

  FailureDestination:
    Type: AWS::Lambda::EventInvokeConfig
    Condition: HasFunction
    Properties:
      FunctionName: !Ref FunctionName
      Qualifier: $LATEST
      DestinationConfig:
        OnFailure: { Destination: !GetAtt Failures.Arn }

  BucketMayInvoke:
    Type: AWS::Lambda::Permission
    Condition: WiresBucket
    Properties:
      FunctionName: !Ref FunctionName
      Action: lambda:InvokeFunction
      Principal: s3.amazonaws.com
      SourceArn: !Sub arn:${AWS::Partition}:s3:::${SourceBucket}
      SourceAccount: !Ref AWS::AccountId

  Events:
    Type: AWS::SQS::Queue
    Condition: HasQueue
    Properties:
      QueueName: !Sub ${FunctionName}-events
      # Six of the function's timeouts, as Lambda advises.
      VisibilityTimeout: 5400
      MessageRetentionPeriod: 1209600
      SqsManagedSseEnabled: true
      RedrivePolicy: { deadLetterTargetArn: !GetAtt Failures.Arn, maxReceiveCount: 3 }

  BucketMaySend:
    Type: AWS::SQS::QueuePolicy
    Condition: HasQueue
    Properties:
      Queues: [!Ref Events]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: { Service: s3.amazonaws.com }
            Action: sqs:SendMessage
            Resource: !GetAtt Events.Arn
            Condition:
              ArnEquals: { aws:SourceArn: !Sub "arn:${AWS::Partition}:s3:::${SourceBucket}" }
              StringEquals: { aws:SourceAccount: !Ref AWS::AccountId }

  EventsToFunction:
    Type: AWS::Lambda::EventSourceMapping
    Condition: WiresQueue
    # Lambda checks that the role may read the queue.
    DependsOn: Role
    Properties:
      FunctionName: !Ref FunctionName
      EventSourceArn: !GetAtt Events.Arn
      BatchSize: 10
      FunctionResponseTypes: [ReportBatchItemFailures]
      ScalingConfig: { MaximumConcurrency: !Ref QueueConcurrency }

  BatchOperationsRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: { Service: batchoperations.s3.amazonaws.com }
            Action: sts:AssumeRole
      Policies:
        - PolicyName: hivedrop-backfill
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: lambda:InvokeFunction
                Resource: !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${FunctionName}
              # For a manifest that S3 generates from a prefix.
              - Effect: Allow
                Action: [s3:PutInventoryConfiguration, s3:ListBucket]
                Resource: !Sub arn:${AWS::Partition}:s3:::${SourceBucket}
              - Effect: Allow
                Action: [s3:GetObject, s3:GetObjectVersion, s3:PutObject]
                Resource: !Sub arn:${AWS::Partition}:s3:::${OutputBucket}/_hivedrop/_batch/*
              - !If
                - HasKmsKey
                - Effect: Allow
                  Action: [kms:Decrypt, kms:GenerateDataKey]
                  Resource: !Split [",", !Ref KmsKeyArns]
                  Condition:
                    StringLike: { kms:ViaService: "s3.*.amazonaws.com*" }
                - !Ref AWS::NoValue

  Alarms:
    Type: AWS::SNS::Topic
    Properties:
      TopicName: !Sub ${FunctionName}-alarms

  AlarmsByEmail:
    Type: AWS::SNS::Subscription
    Condition: HasAlarmEmail
    Properties:
      TopicArn: !Ref Alarms
      Protocol: email
      Endpoint: !Ref AlarmEmail

  FailureQueueAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${FunctionName}-failure-queue
      AlarmDescription: An event has used up its retries. Run `hivedrop status`, fix the cause, then `hivedrop load`.
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{ Name: QueueName, Value: !GetAtt Failures.QueueName }]
      Statistic: Maximum
      Period: 60
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Alarms]

  FailedLoadsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${FunctionName}-failed-loads
      AlarmDescription: A load failed, and may yet succeed on a retry. The function's log says why.
      Namespace: hivedrop
      MetricName: failed
      Dimensions: [{ Name: function, Value: !Ref FunctionName }]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Alarms]

  RejectedFilesAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${FunctionName}-rejected-files
      AlarmDescription: A file is bad, and none of it was published. `hivedrop status` says why.
      Namespace: hivedrop
      MetricName: rejected
      Dimensions: [{ Name: function, Value: !Ref FunctionName }]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Alarms]

  RejectedRowsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${FunctionName}-rejected-rows
      AlarmDescription: A file had bad rows. `hivedrop status` says where they are listed.
      Namespace: hivedrop
      MetricName: rows_rejected
      Dimensions: [{ Name: function, Value: !Ref FunctionName }]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Alarms]

  UnroutedFilesAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${FunctionName}-unrouted-files
      AlarmDescription: A file arrived that no table takes. The function's log names it.
      Namespace: hivedrop
      MetricName: unrouted
      Dimensions: [{ Name: function, Value: !Ref FunctionName }]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Alarms]

  NewColumnsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${FunctionName}-new-columns
      AlarmDescription: A file has a field that no column takes, so its values were left out. `hivedrop status` names it.
      Namespace: hivedrop
      MetricName: files_with_new_columns
      Dimensions: [{ Name: function, Value: !Ref FunctionName }]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Alarms]

Outputs:
  RoleArn:
    Value: !GetAtt Role.Arn
  BatchOperationsRoleArn:
    Value: !GetAtt BatchOperationsRole.Arn
  Settings:
    Value: !Ref Settings
