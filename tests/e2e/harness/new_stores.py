"""A database and a bucket that no cluster has used yet."""

from .daemons import CLEAN_ENV
from .server import space


class NewStores:
    def __init__(self, site, directory, secrets=None):
        self.site = site
        self.database = site.postgres.new_database()
        self.bucket = site.s3.new_bucket()
        self.secrets = secrets or directory / "secrets"
        self.config_file = directory / "new.toml"
        self.config_file.write_text(f"""
[cluster]
database_url = "{self.database}"
bucket = "{self.bucket}"
secrets_dir = "{self.secrets}"
""")

    @property
    def options(self):
        """The options that make a Cluster use these stores."""
        return {"database": self.database, "bucket": self.bucket, "secrets": self.secrets}

    def cli(self, *arguments, code=0, **variables):
        """Runs `space` against these stores, and returns its output."""
        env = CLEAN_ENV | self.site.s3.variables | variables
        result = space(*arguments, "--config", self.config_file, env=env)
        assert result.returncode == code, result.stderr
        assert self.site.postgres.password.encode() not in result.stdout + result.stderr
        return (result.stderr if code else result.stdout).decode().strip()

    def sql(self, select):
        return self.site.postgres.query(self.database, select)

    def has_tables(self):
        return self.sql("SELECT 1 FROM pg_tables WHERE schemaname = 'public'") != []

    def objects(self):
        return self.site.s3.objects(self.bucket)
