CREATE TABLE sales.customers (id bigint, name string, city string, source_file string)
PARTITIONED BY (city) LOCATION 's3://lake/customers/'
TBLPROPERTIES (
  'table_type' = 'ICEBERG',
  'hivedrop.source' = 's3://lake/incoming/customers/',
  'hivedrop.column.source_file.from' = '$path',
  'hivedrop.write' = 'upsert',
  'hivedrop.key' = 'id',
  'hivedrop.delete_when' = 'Op=D',
  'hivedrop.header' = 'false');
