-- Made-up exchange rates, in yen. Each file of fx.major is joined to fx.minor, and its rates are turned into dollars.

CREATE EXTERNAL TABLE fx.major (`date` date, usd double, gbp double, eur double, chf double)
ROW FORMAT DELIMITED FIELDS TERMINATED BY ','
LOCATION 's3://lake/incoming/major/'
TBLPROPERTIES ('skip.header.line.count' = '1');

CREATE EXTERNAL TABLE fx.minor (`date` date, zar double, thb double)
ROW FORMAT DELIMITED FIELDS TERMINATED BY ','
LOCATION 's3://lake/incoming/minor/'
TBLPROPERTIES ('skip.header.line.count' = '1', 'hivedrop.null' = '*****');

CREATE EXTERNAL TABLE fx.in_dollars (month tinyint, day tinyint, pound double, euro double, rand double)
PARTITIONED BY (year smallint)
STORED AS PARQUET LOCATION 's3://lake/in_dollars/'
TBLPROPERTIES (
  'parquet.compression' = 'gzip',
  'hivedrop.source' = 'fx.major',
  'hivedrop.on_lookup_change' = 'reload',
  'hivedrop.sql' = '
    SELECT year(date) AS year, month(date) AS month, day(date) AS day,
           gbp / usd AS pound, eur / usd AS euro, zar / usd AS rand
    FROM major JOIN minor USING (date)');
