"""Settings: `febris.toml` in the home folder (or the file that FEBRIS_CONFIG names), then FEBRIS_* variables."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

import msgspec
import platformdirs

from shared.config.files import read_toml
from shared.errors import FebrisError

Percent = Annotated[float, msgspec.Meta(gt=0, lt=100)]
Token = Annotated[str, msgspec.Meta(min_length=16, pattern=r"^[!-~]+\Z")]


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    home: Path
    site: str | None = None
    host: str = "127.0.0.1"
    port: Annotated[int, msgspec.Meta(ge=0, le=65535)] = 8080
    allowed_hosts: tuple[str, ...] = ()
    token: Token | None = None
    tokens: dict[str, Token] = {}
    tls_certificate: Path | None = None
    tls_key: Path | None = None
    ehr_url: str | None = None
    ehr_token: Annotated[str, msgspec.Meta(pattern=r"^[!-~]+\Z")] | None = None
    pacs_url: str | None = None
    pacs_token: Annotated[str, msgspec.Meta(pattern=r"^[!-~]+\Z")] | None = None
    scan_seconds: Annotated[float, msgspec.Meta(ge=1)] = 60.0
    kafka: str | None = None
    kafka_partitions: Annotated[int, msgspec.Meta(ge=1, le=1024)] = 12
    kafka_replicas: Annotated[int, msgspec.Meta(ge=1)] | None = None
    kafka_tls: bool | None = None
    kafka_ca: Path | None = None
    kafka_certificate: Path | None = None
    kafka_key: Path | None = None
    kafka_username: str | None = None
    kafka_password: str | None = None
    kafka_mechanism: Literal["SCRAM-SHA-512", "SCRAM-SHA-256", "PLAIN"] = "SCRAM-SHA-512"
    redis: Annotated[str, msgspec.Meta(pattern="^(rediss?|unix)://")] | None = None
    prefix: Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9_-]{1,100}\Z")] = "febris"
    accept_log_gap: bool = False
    resend_points: Percent = 5.0
    retention_days: Annotated[float, msgspec.Meta(gt=0)] | None = None
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    uti_likely_percent: Percent = 80.0
    uti_unlikely_percent: Percent = 20.0
    ied_high_relative_risk: Annotated[float, msgspec.Meta(gt=1)] = 10.0

    def __post_init__(self) -> None:
        if self.uti_unlikely_percent > self.uti_likely_percent:
            raise ValueError("uti_unlikely_percent must not be above uti_likely_percent")
        for name, example in (("ehr_url", "ehr.example/fhir"), ("pacs_url", "pacs.example/dicom-web")):
            url = urlsplit(getattr(self, name) or "http://unset")
            if url.scheme not in ("http", "https") or not url.hostname or url.query:
                raise ValueError(f"{name} must be a server's base address, such as https://{example}")
        if (self.kafka_username is None) != (self.kafka_password is None):
            raise ValueError("kafka_username and kafka_password go together")
        if (self.tls_certificate is None) != (self.tls_key is None):
            raise ValueError("tls_certificate and tls_key go together")

    @property
    def clients(self) -> dict[str, str]:
        """Each bearer token, under the name that the audit trail gives its holder."""
        return self.tokens | ({"default": self.token} if self.token else {})


def _from_text(name: str, text: str) -> Any:
    if name == "allowed_hosts":
        return [host.strip() for host in text.split(",")]
    if name == "tokens":
        return {client.strip(): token.strip() for client, _, token in (pair.partition("=") for pair in text.split(","))}
    return text.lower() if name == "log_level" else text


def load_settings(environment: Mapping[str, str], **overrides: Any) -> Settings:
    home = Path(environment.get("FEBRIS_HOME") or platformdirs.user_data_path("febris")).expanduser()
    named = environment.get("FEBRIS_CONFIG")
    file = Path(named) if named else home / "febris.toml"
    values: dict[str, Any] = {"home": str(home)} | (read_toml(file) if named or file.exists() else {})
    for name in Settings.__struct_fields__:
        if text := environment.get(f"FEBRIS_{name.upper()}"):
            values[name] = _from_text(name, text)
    values |= {name: value for name, value in overrides.items() if value is not None}
    try:
        return msgspec.convert(values, Settings, strict=False, dec_hook=lambda _, text: Path(text).expanduser())
    except msgspec.ValidationError as error:
        raise FebrisError(f"A setting in {file} or in a FEBRIS_* variable is wrong: {error}.") from error
