"""What every table of a job file shares: strictness, forgiving spelling, and readable errors."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from mpiscar.errors import InputError, suggestion

T = TypeVar("T")


def _lower(value: Any) -> Any:
    return value.strip().lower().replace("_", "-") if isinstance(value, str) else value


def _listed(value: Any) -> Any:
    if isinstance(value, Mapping | str) or not hasattr(value, "__iter__"):
        return (value,)
    return tuple(value)


Lower = Annotated[T, BeforeValidator(_lower)]
"""A choice in any letter case, with _ for -: `Lower[Literal["shift-invert", "dense"]]`."""

OneOrMore = Annotated[tuple[T, ...], BeforeValidator(_listed)]
"""A list, or a single value that stands for a list of one."""


def _beside_the_job(path: Path, info: ValidationInfo) -> Path:
    return ((info.context or Path()) / path.expanduser()).resolve()


JobPath = Annotated[Path, AfterValidator(_beside_the_job)]
"""A path, made absolute. A relative one starts from the job file's folder."""


class Table(BaseModel):
    """A frozen table whose keys ignore letter case. Unknown keys, NaN and infinities are refused."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, populate_by_name=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if not isinstance(data, Mapping):
            return data
        keys = {name: field.alias or name for name, field in cls.model_fields.items()}
        keys |= {name: name for name in cls.added_tables()}
        names = {spelling.lower(): name for name, key in keys.items() for spelling in (name, key)}
        spelled = {}
        for key, value in data.items():
            name = names.get(str(key).lower().replace("-", "_"))
            if name is None:
                raise ValueError(f"unknown key '{key}'. {suggestion(str(key), list(keys.values()))}")
            if keys[name] in spelled:
                raise ValueError(f"the key '{keys[name]}' is given twice. Keep one.")
            if isinstance(value, bool) and "bool" not in str(getattr(cls.model_fields.get(name), "annotation", "")):
                raise ValueError(f"'{key}' cannot be true or false. Give it a value.")
            spelled[keys[name]] = value
        for name, table in cls.added_tables().items():
            if name in spelled:
                spelled[name] = validated(table, spelled[name], source=name)
        return spelled

    @classmethod
    def added_tables(cls) -> "Mapping[str, type[Table]]":
        """The tables that it takes besides its fields."""
        return {}

    def record(self) -> dict[str, Any]:
        """Every setting, defaults included, as JSON values under the job file's keys."""
        return self.model_dump(mode="json", by_alias=True)


TableType = TypeVar("TableType", bound=Table)


def validated(table: type[TableType], data: Mapping[str, Any], *, source: str, folder: Path | None = None) -> TableType:
    """Check `data`, turning pydantic's report into one message that names each key at fault."""
    try:
        return table.model_validate(data, context=folder)
    except ValidationError as error:
        raise explained(error, source) from None


def explained(error: ValidationError, source: str) -> InputError:
    problems: dict[str, str] = {}
    for problem in error.errors():
        # Pydantic puts the names of a union's members in the path; the first complaint is enough.
        path = [p for p in problem["loc"] if isinstance(p, int) or (p.isidentifier() and p not in _TYPE_NAMES)]
        key = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in path).lstrip(".")
        message = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "missing":
            message = "this is required, but missing."
        elif problem["type"] != "value_error":
            message = f"{message[0].lower()}{message[1:]}, not {problem['input']!r}."
        problems.setdefault(key, f"{key}: {message}" if key else message)
    return InputError(f"{source}: " + "\n  ".join(problems.values()))


_TYPE_NAMES = {"int", "float", "str", "bool"}
