# Replicates Redial's database as it changes. Put it in /etc/litestream.yml, and run Litestream as the user redial.
dbs:
  - path: /var/lib/redial/redial.db
    replica:
      # A mount of another machine. For object storage, use a url such as s3://bucket/redial instead.
      path: /mnt/replica/redial
