CREATE EXTERNAL TABLE sales.orders (order_id bigint, customer string, total decimal(10,2), ordered_at timestamp)
PARTITIONED BY (dt date)
STORED AS PARQUET LOCATION 's3://lake/orders/'
TBLPROPERTIES ('hivedrop.source' = 's3://lake/incoming/orders/', 'hivedrop.column.dt.from' = 'date(ordered_at)');
