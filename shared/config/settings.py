"""Reads the settings: first `febris.toml` in the home folder (or FEBRIS_CONFIG), then FEBRIS_* variables."""

import re
from collections.abc import Mapping, Sequence
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, cast
from urllib.parse import urlsplit

import msgspec
import platformdirs
from msgspec.inspect import LiteralType, type_info

from febris.shared.config.files import read_toml
from febris.shared.config.variables import settings_in
from febris.shared.errors import FebrisError

Percent = Annotated[float, msgspec.Meta(gt=0, lt=100)]
Token = Annotated[str, msgspec.Meta(min_length=16, pattern=r"^[!-~]+\Z")]
Origin = Annotated[str, msgspec.Meta(pattern=r"(?ai)^https?://([\w.-]+|\[[0-9a-f:]+\])(:\d{1,5})?/?\Z")]
_TOGETHER = (
    ("kafka_username", "kafka_password"),
    ("tls_certificate", "tls_key"),
    ("mllp_certificate", "mllp_key"),
    ("oauth_issuer", "oauth_jwks_url", "oauth_audience"),
    ("oidc_issuer", "oidc_client_id"),
    ("ehr_client_id", "ehr_key", "ehr_token_url"),
)
_PLAIN = "ASCII characters, with no space"
_FORMS = {
    "token": f"16 or more {_PLAIN}",
    "tokens": f"a table of tokens by name, each of 16 or more {_PLAIN}",
    "rights": "a table of lists of send, read, follow-up or admin",
    "oidc_rights": "a table that gives each role or group a list of read, follow-up or admin",
    "cds_origins": "a list of origins such as https://ehr.example, each with no path or wildcard",
    "ehr_token": _PLAIN,
    "pacs_token": _PLAIN,
    "flowsheet_rows": "a table of SYSTEM|CODE by model",
    "ehr_mllp_url": "mllp://HOST:PORT or mllps://HOST:PORT",
    "pull_without": "a list of resource types, such as MedicationStatement",
    "redis": "a URL such as redis://127.0.0.1:6379, or several with spaces between",
    "prefix": "up to 100 letters, digits, - or _",
}


class Right(StrEnum):
    """A Right is what a client may do: send input, read assessments, mark results, or see how Febris is running."""

    SEND = "send"
    READ = "read"
    FOLLOW_UP = "follow-up"
    ADMIN = "admin"


LOOPBACK_HOSTS = "localhost", "127.0.0.1", "::1"


def _require_url(name: str, text: str | None, example: str, *, is_secret: bool = False) -> None:
    """Refuse a wrong address. Keys and tokens may travel in the clear only within the machine."""
    url = urlsplit(text or "https://unset")
    if url.scheme not in ("http", "https") or not url.hostname or (url.query and not is_secret):
        raise ValueError(f"{name} must be an address such as https://{example}")
    if is_secret and url.scheme == "http" and url.hostname not in LOOPBACK_HOSTS:
        raise ValueError(f"{name} must be an https address")


class ModelSettings(msgspec.Struct, frozen=True, kw_only=True):
    """A model declares its own settings as the fields of a subclass, each with a default.

    A field's name begins with the model's, as `uti_likely_percent` does, and is set like any other setting.
    Every change is written to the audit trail, and rescores every patient.
    """

    def cuts_in_words(self) -> str:
        """Say which cuts decide the verdicts, for a note on each assessment. An empty text gives no note."""
        return ""

    def as_texts(self) -> dict[str, str]:
        """Return each setting's value by its name, as the audit trail writes it."""
        values = msgspec.structs.asdict(self)
        return {name: f"{value:.15g}" if isinstance(value, float) else str(value) for name, value in values.items()}


OfModel = TypeVar("OfModel", bound=ModelSettings)


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """These are Febris's own settings, which docs/operations.md explains. `load_settings` adds the models'."""

    home: Path
    site: str | None = None
    host: str = "127.0.0.1"
    port: Annotated[int, msgspec.Meta(ge=0, le=65535)] = 8080
    allowed_hosts: tuple[str, ...] = ()
    token: Token | None = None
    tokens: dict[str, Token] = {}
    rights: dict[str, frozenset[Right]] = {}
    oauth_issuer: str | None = None
    oauth_jwks_url: str | None = None
    oauth_audience: str | None = None
    oidc_issuer: str | None = None
    oidc_client_id: str | None = None
    oidc_client_secret: str | None = None
    oidc_scopes: str = "openid profile"
    oidc_rights_claim: str = "roles"
    oidc_rights: dict[str, frozenset[Right]] = {}
    oidc_hosts: tuple[str, ...] = ()
    session_hours: Annotated[float, msgspec.Meta(gt=0, le=24)] = 12.0
    session_idle_minutes: Annotated[float, msgspec.Meta(ge=1, le=1440)] = 30.0
    wall_display_tokens: tuple[str, ...] = ()
    cds_clients: dict[str, str] = {}
    cds_origins: tuple[Origin, ...] = ()
    public_url: str | None = None
    mllp_host: str | None = None
    mllp_port: Annotated[int, msgspec.Meta(ge=0, le=65535)] | None = None
    mllp_client_ca: Path | None = None
    mllp_certificate: Path | None = None
    mllp_key: Path | None = None
    tls_certificate: Path | None = None
    tls_key: Path | None = None
    ehr_url: str | None = None
    ehr_token: Annotated[str, msgspec.Meta(pattern=r"^[!-~]+\Z")] | None = None
    ehr_client_id: str | None = None
    ehr_key: Path | None = None
    ehr_key_id: str | None = None
    ehr_token_url: str | None = None
    ehr_scopes: str | None = None
    write_back: Literal["risk-assessment", "flowsheet", "oru", "none"] = "risk-assessment"
    flowsheet_form: Literal["standard", "epic", "oracle-health"] = "standard"
    flowsheet_rows: dict[str, Annotated[str, msgspec.Meta(pattern=r"^\S+\|\S+\Z")]] = {}
    ehr_mllp_url: Annotated[str, msgspec.Meta(pattern=r"^mllps?://[^/\s]+:\d{1,5}/?\Z")] | None = None
    ehr_mllp_receiver: str = ""
    pull_hosts: tuple[str, ...] = ()
    pull_requests_per_second: Annotated[float, msgspec.Meta(ge=0.001)] = 20.0
    pull_overlap_seconds: Annotated[float, msgspec.Meta(ge=0, le=1e8)] = 300.0
    pull_scopes: str | None = None
    pull_without: tuple[Annotated[str, msgspec.Meta(pattern=r"^[A-Z][A-Za-z]+\Z")], ...] = ()
    quiet_feed_minutes: Annotated[float, msgspec.Meta(gt=0)] = 30.0
    page_refresh_seconds: Annotated[int, msgspec.Meta(ge=0)] = 60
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
    bulk_quiet_seconds: Annotated[float, msgspec.Meta(ge=0, le=3600)] = 15.0
    retention_days: Annotated[float, msgspec.Meta(gt=0)] | None = None
    cached_records: Annotated[int, msgspec.Meta(ge=0)] = 200_000
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    def __post_init__(self) -> None:
        _require_url("ehr_url", self.ehr_url, "ehr.example/fhir")
        _require_url("pacs_url", self.pacs_url, "pacs.example/dicom-web")
        _require_url("public_url", self.public_url, "febris.example")
        _require_url("ehr_token_url", self.ehr_token_url, "ehr.example/token", is_secret=True)
        _require_url("oauth_jwks_url", self.oauth_jwks_url, "login.example/keys", is_secret=True)
        for url in self.cds_clients.values():
            _require_url("each of cds_clients", url, "ehr.example/keys", is_secret=True)
        for url in self.pull_origins:
            _require_url("each of pull_hosts", url, "files.ehr.example", is_secret=True)
        for names in _TOGETHER:
            if len({getattr(self, name) is None for name in names}) > 1:
                raise ValueError(f"{', '.join(names[:-1])} and {names[-1]} go together")
        if odd := self.tokens.keys() ^ (self.rights.keys() - ({"default"} - self.tokens.keys())):
            raise ValueError(f'"{min(odd)}" must be under both tokens and rights, which are any of {", ".join(Right)}')
        if odd := {name for name in self.wall_display_tokens if self.rights.get(name) != frozenset({Right.READ})}:
            raise ValueError(f'"{min(odd)}" in wall_display_tokens must name a token that has only the right to read')
        needed = {"flowsheet": "ehr_url", "oru": "ehr_mllp_url"}.get(self.write_back)
        if needed and getattr(self, needed) is None:
            raise ValueError(f"write_back = {self.write_back} needs {needed}")
        if self.write_back == "flowsheet" and self.flowsheet_form != "standard" and not self.flowsheet_rows:
            raise ValueError(f"flowsheet_form = {self.flowsheet_form} needs flowsheet_rows, with the EHR's own codes")
        if self.mllp_client_ca and not (self.mllp_key or self.tls_key):
            raise ValueError("mllp_client_ca needs tls_certificate and tls_key, or mllp_certificate and mllp_key")
        self._check_sign_in()

    def _check_sign_in(self) -> None:
        """Refuse settings for OpenID Connect that are half made, since nobody could sign in with them."""
        if self.oidc_issuer is None:
            if given := [name for name in ("oidc_client_secret", "oidc_rights", "oidc_hosts") if getattr(self, name)]:
                raise ValueError(f"{given[0]} needs oidc_issuer and oidc_client_id")
            return
        _require_url("oidc_issuer", self.oidc_issuer, "login.example")
        _require_url("oidc_issuer", self.oidc_issuer, "login.example", is_secret=True)
        if self.public_url is None:
            raise ValueError("oidc_issuer needs public_url, the address to which the issuer sends a browser back")
        _require_url("with oidc_issuer, public_url", self.public_url, "febris.example", is_secret=True)
        if "openid" not in self.oidc_scopes.split():
            raise ValueError("oidc_scopes must include openid")
        if not any(self.oidc_rights.values()):
            raise ValueError("oidc_issuer needs oidc_rights, which says what each role or group may do")
        if any(Right.SEND in rights for rights in self.oidc_rights.values()):
            raise ValueError("oidc_rights cannot give the right to send, since a browser's session sends no input")
        if any(not re.fullmatch(r"[\w.-]+", host) for host in self.oidc_hosts):
            raise ValueError("each of oidc_hosts must be a host's name alone, such as keys.login.example")

    @property
    def authenticates(self) -> bool:
        """Tell whether callers must prove who they are."""
        return bool(self.clients or self.oauth_issuer or self.oidc_issuer or self.cds_clients)

    @property
    def clients(self) -> dict[str, str]:
        """Return each bearer token, under the name that the audit trail gives its holder."""
        return self.tokens | ({"default": self.token} if self.token else {})

    @property
    def pull_origins(self) -> list[str]:
        """Return `pull_hosts` as addresses. A host that is given with no scheme is reached by https."""
        return [host if "://" in host else f"https://{host}" for host in self.pull_hosts]

    def of_model(self, kind: type[OfModel]) -> OfModel:
        """Return one model's settings, with its defaults for any that were not loaded."""
        return msgspec.convert(self, kind, from_attributes=True)


@cache
def _with_fields_of(*models: type[ModelSettings]) -> type[Settings]:
    """Return a subclass of Settings that also has the models' fields, so that all are read and checked alike."""
    if not models:
        return Settings
    fields = [(field.name, field.type, field.default) for model in models for field in msgspec.structs.fields(model)]
    return cast(type[Settings], msgspec.defstruct("Settings", fields, bases=(Settings,), kw_only=True))


def _from_text(name: str, text: str) -> Any:
    """Turn the text of a variable into the list or table that its setting takes."""
    if name in ("allowed_hosts", "cds_origins", "oidc_hosts", "pull_hosts", "pull_without", "wall_display_tokens"):
        return [host.strip() for host in text.split(",")]
    if name in ("rights", "oidc_rights"):
        return {client: rights.lower().split("+") for client, rights in _from_text("tokens", text).items()}
    if name in ("tokens", "cds_clients", "flowsheet_rows"):
        return {client.strip(): token.strip() for client, _, token in (pair.partition("=") for pair in text.split(","))}
    return text.lower() if name in ("log_level", "write_back", "flowsheet_form") else text


def _refusal(error: msgspec.ValidationError, kind: type[Settings], origins: Mapping[str, str], file: Path) -> str:
    """Say which setting is wrong and where it was given. Its value may be a secret, and is left out."""
    problem, _, place = str(error).partition(" - at `$.")
    name = re.split(r"\W", place)[0]
    if not name:
        return f"A setting in {file} or in a FEBRIS_* variable is wrong: {problem}."
    expected = type_info(next(field.type for field in msgspec.structs.fields(kind) if field.name == name))
    form = f"one of {', '.join(map(str, expected.values))}" if isinstance(expected, LiteralType) else _FORMS.get(name)
    advice = f"It must be {form}." if form else f"{problem}."
    return f"{origins.get(name, f'{name} in {file}')} is wrong. {advice}"


def _refuse_misplaced(in_file: Mapping[str, Any], kind: type[Settings], file: Path) -> None:
    """Refuse a setting that was written under a table's heading. Under `[tokens]` its value would become a token."""
    for table, entries in in_file.items():
        for name in entries if isinstance(entries, dict) else ():
            if "_" in name and name in kind.__struct_fields__:  # A single word such as `site` may name a client.
                raise FebrisError(f"{name} in {file} is under [{table}]. Move it above the first table's heading.")


def load_settings(
    environment: Mapping[str, str], models: Sequence[type[ModelSettings]] = (), **overrides: Any
) -> Settings:
    """Read the file, then the variables, then the command's options, which are `overrides` that are not None."""
    kind = _with_fields_of(*models)
    variables = settings_in(environment, (*kind.__struct_fields__, "config"))
    options = {name: value for name, value in overrides.items() if value is not None}
    home = Path(variables.get("home") or platformdirs.user_data_path("febris")).expanduser()
    named_file = variables.pop("config", None)
    file = Path(named_file) if named_file else home / "febris.toml"

    values: dict[str, Any] = {"home": str(home)}
    if named_file or file.exists():
        values |= read_toml(file)
        _refuse_misplaced(values, kind, file)
    values |= {name: _from_text(name, text) for name, text in variables.items()}
    values |= options
    try:
        settings = msgspec.convert(values, kind, strict=False, dec_hook=lambda _, text: Path(text).expanduser())
        for model in models:
            settings.of_model(model)  # This runs the model's own checks.
    except msgspec.ValidationError as error:
        origins = {name: f"FEBRIS_{name.upper()}" for name in variables} | {name: f"--{name}" for name in options}
        raise FebrisError(_refusal(error, kind, origins, file)) from error
    return settings
