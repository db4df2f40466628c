"""Resolve a notebook's parameters, its profile and a user's overrides into a validated `RunConfig`."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar, get_args, get_origin, get_type_hints

import yaml
from pydantic import BaseModel, ValidationError

from fairdialog.pipeline.errors import RunError, build_unknown_name_error
from fairdialog.pipeline.paths import find_root, get_default_run_directory, get_work_directory
from fairdialog.pipeline.provenance import read_provenance
from fairdialog.pipeline.settings import Compute, Section, Settings

SettingsType = TypeVar("SettingsType", bound=Section)
PathArgument = str | Path | None

PROFILE_DIRECTORY = Path(__file__).with_name("profiles")


@dataclass(frozen=True)
class RunConfig(Generic[SettingsType]):
    """A run's validated settings and absolute paths. Create it with `resolve` or `for_standalone`.

    Attributes:
        root: The directory that contains notebooks/.
        profile: The profile's name, or "" for a standalone run.
        settings: The validated settings.
        output_directory: Where the results go.
        cache_directory: The directory of the result cache.
        parameters: The notebook parameters that reproduce this configuration from any working directory.
        data: A local copy of the corpora, or None.
        records: The directory of published records that replace stages 01 to 03, or None.
        exports: Glob patterns, relative to `output_directory`, of a standalone run's results.
    """

    root: Path
    profile: str
    settings: SettingsType
    output_directory: Path
    cache_directory: Path
    parameters: dict[str, Any]
    data: Path | None = None
    records: Path | None = None
    exports: tuple[str, ...] = ()

    @property
    def compute(self) -> Compute:
        """How jobs are distributed. Settings with no `compute` section use one process."""
        return getattr(self.settings, "compute", Compute(processes=1, launcher=None))

    @staticmethod
    def resolve(
        profile: PathArgument = None,
        data: PathArgument = None,
        out: PathArgument = None,
        overrides: Mapping[str, Any] | None = None,
        records: PathArgument = None,
    ) -> "RunConfig[Settings]":
        """Configure the ordered run. Nothing is written.

        If `profile`, `data` or `out` is None, it is read from the variable FAIRDIALOG_<PARAMETER>.

        Args:
            profile: A bundled profile's name, or a YAML file. The default is "demo".
            data: A local copy of the corpora. By default they are downloaded.
            out: The run directory. The default is runs/<profile>, or runs/published with `records`.
            overrides: Settings that replace the profile's, with nested or dotted keys.
            records: A directory of published records, which also supplies the profile and the settings.

        Returns:
            The configuration.

        Raises:
            RunError: If a parameter or setting is invalid, or `records` conflicts with another parameter.
        """
        run_directory = _resolve_path(out or read_environment_parameter("out"))
        if run_directory and run_directory.exists() and not run_directory.is_dir():
            raise RunError(f"--out={run_directory} is a file, not a directory.")
        if records_directory := _resolve_path(records):
            config = _configure_from_records(records_directory, run_directory)
            if data or overrides or (profile and Path(str(profile)).stem != config.profile):
                raise RunError(
                    f"These records come with their own profile ({config.profile}), data and settings: "
                    "omit `profile`, `data` and `overrides`."
                )
            return config
        profile = str(profile or read_environment_parameter("profile") or "demo")
        data_directory = _resolve_path(data or read_environment_parameter("data"))
        return _configure_from_profile(profile, data_directory, run_directory, overrides)

    @staticmethod
    def for_standalone(
        settings: SettingsType, out: str | Path, exports: Sequence[str]
    ) -> "RunConfig[SettingsType]":
        """Configure a standalone run, whose cache is kept apart from its results. Nothing is written.

        Args:
            settings: The validated settings.
            out: The output directory.
            exports: Glob patterns, relative to `out`, of the results.

        Returns:
            The configuration.

        Raises:
            RunError: If `out` is a file.
        """
        directory = Path(out).expanduser().resolve()
        return RunConfig(
            root=find_root(),
            profile="",
            settings=settings,
            output_directory=directory,
            cache_directory=get_work_directory(directory) / "store",
            parameters={},
            exports=tuple(exports),
        )


def read_environment_parameter(parameter: str) -> str | None:
    """Read a notebook parameter from the environment.

    Args:
        parameter: The parameter's name, such as "profile".

    Returns:
        The value of FAIRDIALOG_<PARAMETER>, or None if it is unset or empty.
    """
    return os.environ.get(f"FAIRDIALOG_{parameter.upper()}") or None


def find_profile(profile: str | Path, base_directory: Path = Path()) -> Path:
    """Find a profile's YAML file.

    Args:
        profile: A bundled profile's name, or a path.
        base_directory: The directory against which a relative path is resolved.

    Returns:
        The file's absolute path.

    Raises:
        RunError: If there is no such profile.
    """
    bundled_profiles = {path.stem: path for path in sorted(PROFILE_DIRECTORY.glob("*.yaml"))}
    if str(profile) in bundled_profiles:
        return bundled_profiles[str(profile)]
    path = base_directory / Path(str(profile)).expanduser()
    if path.is_file():
        return path.resolve()
    if path.suffix:
        raise RunError(f"The profile file {path} does not exist.")
    raise build_unknown_name_error("profile", str(profile), bundled_profiles)


def load_settings(profile: str | Path, overrides: Mapping[str, Any] | None = None) -> Settings:
    """Read a profile, with the profiles that it extends, and apply overrides.

    Args:
        profile: A bundled profile's name, or a YAML file.
        overrides: Settings that replace the profile's. Keys are nested, or dotted as in "judge.recipe.steps".

    Returns:
        The validated settings.

    Raises:
        RunError: If the profile cannot be read, or a setting is unknown, missing or invalid.
    """
    values = _read_profile(find_profile(profile), ())
    for key, value in _validate_overrides(overrides).items():
        values = _apply_override(values, str(key).split("."), value)
    return validate_settings(values)


def validate_settings(values: Mapping[str, Any]) -> Settings:
    """Convert plain values to the settings of the ordered run.

    Args:
        values: Every section of the settings, as in a profile or in run.json.

    Returns:
        The validated settings.

    Raises:
        RunError: If a setting is unknown, missing or invalid.
    """
    _check_setting_names(values, ())
    if missing_names := [name for name in Settings.model_fields if name not in values]:
        raise RunError(
            f"The profile does not set {', '.join(missing_names)}. Add these settings, or inherit them with "
            "a line such as `extends: cpu`."
        )
    return _validate_values(Settings, values)


def load_standalone_settings(
    settings_type: type[SettingsType], overrides: Mapping[str, Any] | None
) -> SettingsType:
    """Create the settings of a standalone notebook, which have defaults and no profile.

    Args:
        settings_type: The settings class.
        overrides: Values that replace the defaults.

    Returns:
        The validated settings.

    Raises:
        RunError: If a setting is unknown or invalid.
    """
    overrides = _validate_overrides(overrides)
    for name in overrides:
        _get_setting_type([str(name)], settings_type)
    return _validate_values(settings_type, overrides)


def parse_assignments(assignments: Sequence[str], settings_type: type[Section] = Settings) -> dict[str, Any]:
    """Parse the arguments of --set. A value is YAML, but an unquoted value of a string setting is literal.

    Args:
        assignments: Strings of the form KEY=VALUE, with dotted keys.
        settings_type: The settings class that defines the keys.

    Returns:
        The overrides, by dotted key.

    Raises:
        RunError: If an assignment has no "=", a key is unknown, or a value is not valid YAML.
    """
    overrides = {}
    for assignment in assignments:
        key, separator, text = assignment.partition("=")
        if not separator:
            raise RunError(f"--set takes KEY=VALUE, such as seed=1, not {assignment!r}.")
        value_type = _get_setting_type(key.split("."), settings_type)
        is_string = value_type is str or (value_type == str | None and text not in ("null", "~", ""))
        if is_string and not text.startswith(('"', "'")):
            overrides[key] = text
            continue
        try:
            overrides[key] = yaml.safe_load(text)
        except yaml.YAMLError as error:
            raise RunError(f"The value of {key} is not valid YAML: {error}") from None
    return overrides


def _configure_from_records(records: Path, run_directory: Path | None) -> RunConfig[Settings]:
    root, provenance = find_root(), read_provenance(records)
    run_directory = run_directory or get_default_run_directory(root, "published")
    return RunConfig(
        root=root,
        profile=provenance["profile"],
        settings=validate_settings(provenance["settings"]),
        output_directory=run_directory,
        cache_directory=run_directory / "store",
        parameters={"out": str(run_directory), "records": str(records)},
        records=records,
    )


def _configure_from_profile(
    profile: str, data: Path | None, run_directory: Path | None, overrides: Mapping[str, Any] | None
) -> RunConfig[Settings]:
    root, profile_path, settings = find_root(), find_profile(profile), load_settings(profile, overrides)
    if data and settings.corpora.sample:
        raise RunError(
            f"The {profile_path.stem} profile runs on the bundled sample, so it cannot use --data={data}. "
            "Choose the cpu or thesis profile, or omit --data and FAIRDIALOG_DATA."
        )
    if data and not data.is_dir():
        raise RunError(f"The directory --data={data} does not exist. Omit --data to download the corpora.")
    run_directory = run_directory or get_default_run_directory(root, profile_path.stem)
    return RunConfig(
        root=root,
        profile=profile_path.stem,
        settings=settings,
        output_directory=run_directory,
        cache_directory=run_directory / "store",
        parameters={
            "profile": profile if profile == profile_path.stem else str(profile_path),
            "data": str(data) if data else None,
            "out": str(run_directory),
            "overrides": dict(overrides) if overrides else None,
        },
        data=data,
    )


def _resolve_path(path: PathArgument) -> Path | None:
    return Path(str(path)).expanduser().resolve() if path else None


def _validate_overrides(overrides: Mapping[str, Any] | None) -> Mapping[str, Any]:
    if overrides is not None and not isinstance(overrides, Mapping):
        raise RunError(f'`overrides` must be a mapping such as {{"seed": 1}}, not {overrides!r}.')
    return overrides or {}


def _validate_values(settings_type: type[SettingsType], values: Mapping[str, Any]) -> SettingsType:
    try:
        return settings_type.model_validate(values)
    except ValidationError as error:
        messages = [f"{'.'.join(map(str, detail['loc']))}: {detail['msg']}" for detail in error.errors()]
        raise RunError("Invalid settings. " + "; ".join(messages)) from None


def _read_profile(path: Path, descendants: tuple[Path, ...]) -> dict[str, Any]:
    """Read a profile and merge it into its parent. `descendants` are the profiles that extend it."""
    if path in descendants:
        raise RunError(f"The profile {path.name} extends itself.")
    try:
        values = yaml.safe_load(path.read_text(encoding="utf-8"))
    except (yaml.YAMLError, UnicodeDecodeError) as error:
        raise RunError(f"The profile {path} is not valid YAML in UTF-8: {error}") from None
    if not isinstance(values, dict):
        raise RunError(f"The profile {path} must be a mapping, such as `extends: demo` and the changes.")
    if "extends" not in values:
        return values
    parent_path = find_profile(values.pop("extends"), path.parent)
    return _merge_values(_read_profile(parent_path, (*descendants, path)), values)


def _merge_values(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        # A `*_weights` mapping is replaced and not merged, so that a profile can omit a corpus.
        is_nested = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        should_merge = is_nested and not str(key).endswith("_weights")
        merged[key] = _merge_values(base[key], value) if should_merge else value
    return merged


def _apply_override(values: Mapping[str, Any], keys: list[str], value: Any) -> dict[str, Any]:
    key, *remaining_keys = keys
    if not remaining_keys:
        return _merge_values(values, {key: value})
    section = values[key] if isinstance(values.get(key), Mapping) else {}
    return {**values, key: _apply_override(section, remaining_keys, value)}


def _get_field_types(annotation: Any) -> dict[str, Any]:
    """Return the type of each key that a setting accepts. A scalar setting accepts none."""
    # In a union of a mapping and a scalar, only the mapping has keys.
    annotation = next((member for member in get_args(annotation) if get_origin(member) is dict), annotation)
    if get_origin(annotation) is dict:
        key_type, value_type = get_args(annotation)
        return dict.fromkeys(get_args(key_type), value_type)
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return {name: field.annotation for name, field in annotation.model_fields.items()}
    return get_type_hints(annotation) if dataclasses.is_dataclass(annotation) else {}


def _get_setting_type(keys: Sequence[str], settings_type: type[Section] = Settings) -> Any:
    """Return the annotation of a nested setting, or raise RunError if a key is unknown."""
    annotation: Any = settings_type
    for depth, key in enumerate(keys):
        field_types, prefix = _get_field_types(annotation), "".join(f"{parent}." for parent in keys[:depth])
        if not field_types:
            raise RunError(f"The setting {prefix[:-1]!r} is a single value, and has no key {key!r}.")
        if key not in field_types:
            raise build_unknown_name_error("setting", prefix + key, [prefix + name for name in field_types])
        annotation = field_types[key]
    return annotation


def _check_setting_names(values: Mapping[str, Any], parent_keys: tuple[str, ...]) -> None:
    for key, value in values.items():
        if not parent_keys and str(key).startswith("exten"):
            raise build_unknown_name_error("key", str(key), ["extends"])
        keys = (*parent_keys, str(key))
        _get_setting_type(keys)
        if isinstance(value, Mapping):
            _check_setting_names(value, keys)
