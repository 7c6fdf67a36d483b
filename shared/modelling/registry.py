"""This module keeps the installed model versions.

`models/NAME/VERSION/` in the home folder holds a version's files, and `models/NAME/index.json` says which versions run.
"""

import hashlib
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import msgspec
from filelock import FileLock

from febris.shared.errors import FebrisError
from febris.shared.modelling.assessment import Grade, Lane
from febris.shared.modelling.cuts import CutRecord, Outcomes, TrainedCut
from febris.shared.modelling.model import Context, DeployedModel, ModelSpec, Package
from febris.shared.modelling.modes import Mode, Modes
from febris.shared.storage.blobs import write_durably

FORMAT = 2
_FORMAT_WITHOUT_MODES = 1
"""An index with no modes keeps this format. A release that would ignore modes refuses any higher one."""


class Index(msgspec.Struct):
    """An Index says which versions of one model are installed, live and silent. It is part of the stored format."""

    format: int = _FORMAT_WITHOUT_MODES
    grades: dict[str, Grade] = {}
    """This has every installed version, the oldest first."""
    live: list[str] = []
    """These installed versions have been live. The last one is live now."""
    silent: str | None = None
    promoted_built_in: str | None = None
    """This built-in version has been promoted. If an upgrade brings another, that one is silent again."""
    cuts: dict[str, CutRecord] = {}
    """This says what has become of each version's cuts. It outlasts any rollback, promotion or reinstallation."""
    modes: Modes = msgspec.field(default_factory=Modes)
    """These outlast any change of version too."""

    def modes_in_force(self, spec: ModelSpec) -> Modes:
        """Return the modes as clinicians meet them. A model with no live version is live nowhere."""
        return self.modes if self.live_version(spec) else self.modes.without_live()

    def cuts_of(self, version: str) -> CutRecord:
        """Return the record of a version's cuts, which is empty if nothing has happened to them."""
        return self.cuts.get(version, CutRecord())

    def built_in_is_live(self, spec: ModelSpec) -> bool:
        """Tell whether clinicians get the version that comes with the model's code."""
        grade, version = spec.built_in
        if self.live or grade is Grade.DEMO:
            return False
        return not spec.built_in_needs_promotion or self.promoted_built_in == version

    def live_version(self, spec: ModelSpec) -> str | None:
        """Return the version that clinicians get, whether it is installed or built in."""
        if self.live:
            return self.live[-1]
        return spec.built_in[1] if self.built_in_is_live(spec) else None

    def silent_version(self, spec: ModelSpec) -> str | None:
        """Return the version that waits to be promoted, whether it is installed or built in."""
        if self.silent is None and spec.built_in_needs_promotion and self.live_version(spec) is None:
            return spec.built_in[1]
        return self.silent

    def make_live(self, version: str) -> None:
        """Give clinicians an installed version, which is then no longer the silent one."""
        self.live.append(version)
        if self.silent == version:
            self.silent = None

    def grade_of(self, spec: ModelSpec, version: str) -> Grade:
        """Return the grade of an installed version, or of one that comes with the model's code."""
        return (spec.packaged_versions | self.grades).get(version, spec.built_in[0])

    def chosen(self, spec: ModelSpec, demo: Lane | None) -> dict[Lane, tuple[Grade, str]]:
        """Return the grade and version that runs in each lane, as `Registry.chosen` does."""
        lanes = {}
        if live := self.live_version(spec):
            lanes[Lane.LIVE] = self.grade_of(spec, live), live
        elif demo and spec.built_in[0] is Grade.DEMO:
            lanes[demo] = spec.built_in
        if silent := self.silent_version(spec):
            grade = self.grade_of(spec, silent)
            if demo or grade is not Grade.DEMO:
                lanes[Lane.SILENT] = grade, silent
        # A packaged demo takes the built-in version's lane, or an empty one, but never that of an installed version.
        if demo and spec.demo_folder and lanes.get(demo, spec.built_in) == spec.built_in:
            lanes[demo] = Grade.DEMO, spec.demo_folder.name
        return lanes

    def version_to_promote(self, spec: ModelSpec, named: str | None = None) -> str:
        """Return the version that a promotion is of: the one named, or the silent one, or else a rule-out's live one.

        The live version is promoted again in order to put a cut that it has earned into force.
        """
        live = self.live_version(spec)
        version = named or self.silent_version(spec)
        if version is None and spec.rule_out:
            version = live
        if version is None:
            advice = " Install one with `febris models add`." if spec.package else ""
            if self.grades.keys() - {live}:
                advice += f" Or name one from `febris models list`, as in `febris models promote {spec.name} VERSION`."
            raise FebrisError(f"{spec.name} has no silent version to promote.{advice}")
        if version not in self.grades and version not in spec.packaged_versions:
            raise FebrisError(f"{spec.name} has no version {version}. `febris models list` shows those that it has.")
        if self.grade_of(spec, version) is Grade.DEMO:
            raise FebrisError(f"{spec.name} {version} is demo-grade, and cannot be used on patients.")
        if version not in self.grades and self.live:
            raise FebrisError(f"{spec.name} {version} is built in. To return to it, run `febris models rollback`.")
        return version

    def _version_in_words(self, version: str | None) -> str:
        if version is None:
            return "none"
        earned = [f"{stratum} earned with {outcomes}" for stratum, outcomes in self.cuts_of(version).earned.items()]
        return f"{version} ({'; '.join(sorted(earned))})" if earned else version

    def in_words(self, spec: ModelSpec) -> str:
        """Name the versions in use, their earned cuts and any modes that have been set, for the audit trail."""
        live, silent = self.live_version(spec), self.silent_version(spec)
        modes = "" if self.modes == Modes() else f"; mode {self.modes.in_words()}"
        return f"live {self._version_in_words(live)}, silent {self._version_in_words(silent)}{modes}"


BeforeSaving = Callable[[Index, Index], None]
"""This callback is shown a model's index before and after a change. If it raises, the change is not made."""


def subject_of(spec: ModelSpec) -> str:
    """Return what the audit trail calls a model's versions."""
    return f"model {spec.name}"


def _why_not_live(spec: ModelSpec, index: Index) -> str:
    """Say what must be done before a model with no live version can be switched to live."""
    name, silent = spec.name, index.silent_version(spec)
    if silent is None or index.grade_of(spec, silent) is Grade.DEMO:
        command = f"febris models fetch {name}" if spec.fetch else f"febris models add {name} PATH"
        return (
            f"{name} has no version that can be live, as a demo-grade one cannot. Install one with `{command}`. "
            f"For a pilot, run `febris models mode {name} silent` before that."
        )
    return (
        f"{name} has only a silent version, {silent}. Promote it first with `febris models promote {name}`. "
        f"For a pilot, run `febris models mode {name} silent` before that, so that it goes live nowhere until you say."
    )


def _version_of(files: dict[str, bytes]) -> str:
    """Return a version's name, which is a digest of its files."""
    return hashlib.sha256(msgspec.msgpack.encode(files, order="sorted")).hexdigest()[:12]


class Registry:
    """The Registry installs, promotes and loads the model versions of one home folder."""

    def __init__(self, home: Path, before_saving: BeforeSaving | None = None) -> None:
        self._home, self._before_saving = home, before_saving
        self._root = home / "models"

    def index_path(self, name: str) -> Path:
        """Return the file that changes whenever a model's versions do."""
        return self._root / name / "index.json"

    def index(self, name: str) -> Index:
        """Read a model's index. A model with nothing installed has an empty one."""
        path = self.index_path(name)
        if not path.exists():
            return Index()
        try:
            index = msgspec.json.decode(path.read_bytes(), type=Index)
        except msgspec.DecodeError as error:
            advice = "Delete it and install the model again. Its modes go with it, so set them before a server starts."
            raise FebrisError(f"{path} is damaged ({error}). {advice}") from error
        if index.format > FORMAT:
            raise FebrisError(f"{path} was written by a newer Febris (format {index.format}). Upgrade Febris.")
        return index

    def _is_intact(self, name: str, version: str) -> bool:
        files = (self._root / name / version).glob("[!.]*")
        return _version_of({path.name: path.read_bytes() for path in files}) == version

    def folder(self, name: str, version: str) -> Path:
        """Return a version's folder, once its files are seen to be the ones that were installed."""
        folder = self._root / name / version
        if not self._is_intact(name, version):
            raise FebrisError(f"{folder} has changed since it was installed. Install the model again.")
        return folder

    def folder_to_load(self, spec: ModelSpec, version: str) -> Path | None:
        """Return what `ModelSpec.load` takes for any version: its folder, or None for the built-in one."""
        if spec.demo_folder and version == spec.demo_folder.name:
            return spec.demo_folder
        return None if version == spec.built_in[1] else self.folder(spec.name, version)

    def trained_cuts(self, spec: ModelSpec, version: str) -> Mapping[str, TrainedCut]:
        """Return the cut that training gave each stratum of a version. A model that is no rule-out has no strata."""
        if spec.rule_out is None:
            return {}
        return spec.rule_out.trained_cuts(self.folder_to_load(spec, version))

    def add(self, name: str, package: Package) -> tuple[str, Lane]:
        """Install a version. A published one goes live; any other is silent until it is promoted."""
        version = _version_of(dict(package.files))
        with self._editing(name) as index:
            (self._root / name / version).mkdir(exist_ok=True)
            for filename, content in package.files.items():
                write_durably(self._root / name / version / filename, content)
            index.grades[version] = package.grade
            index.cuts.setdefault(version, CutRecord(installed=time.time()))
            if index.live[-1:] == [version]:
                return version, Lane.LIVE
            if package.grade is Grade.PUBLISHED:
                index.make_live(version)
                return version, Lane.LIVE
            index.silent = version
            return version, Lane.SILENT

    def promote(
        self,
        spec: ModelSpec,
        version: str | None = None,
        *,
        earned: Mapping[str, Outcomes] | None = None,
        stopped: Mapping[str, Outcomes] | None = None,
    ) -> str:
        """Make a version live, by default the silent one, and return it.

        Its `earned` cuts come into force and its `stopped` ones stop in the same write.
        """
        with self._editing(spec.name) as index:
            version = index.version_to_promote(spec, version)
            if version == index.live_version(spec):
                if not earned:
                    raise FebrisError(f"{spec.name} {version} is live already, and has no newly earned cut to promote.")
            elif version in index.grades:
                self.folder(spec.name, version)  # A server could not load one that has changed.
                index.make_live(version)
            else:
                index.promoted_built_in = version
            if earned or stopped:
                index.cuts[version] = index.cuts_of(version).with_earned(earned or {}).with_stopped(stopped or {})
            return version

    def set_mode(self, spec: ModelSpec, mode: Mode, locations: Mapping[str, str]) -> None:
        """Set a model's mode at some Locations, each given with its name, or with none everywhere.

        Going live promotes a built-in version that waits for nothing else. Any other must have been promoted.
        """
        with self._editing(spec.name) as index:
            if mode is Mode.LIVE and index.live_version(spec) is None:
                if not spec.built_in_needs_promotion or spec.rule_out:
                    raise FebrisError(_why_not_live(spec, index))
                index.modes = index.modes_in_force(spec)  # It stays silent wherever it is not now made live.
                index.promoted_built_in = spec.built_in[1]
            index.modes = index.modes.switched(mode, locations)

    def stop_cuts(self, name: str, version: str, stopped: Mapping[str, Outcomes]) -> None:
        """Record for good that these strata of a version clear nobody."""
        with self._editing(name) as index:
            index.cuts[version] = index.cuts_of(version).with_stopped(stopped)

    def roll_back(self, name: str) -> str | None:
        """Take the live version from clinicians, and return the installed version that is live again, if any.

        It becomes the silent version, unless another is, or its files are damaged and would hold up the rollback.
        """
        with self._editing(name) as index:
            if index.live:
                version = index.live.pop()
                if index.silent is None and self._is_intact(name, version):
                    index.silent = version
            elif index.promoted_built_in:
                index.promoted_built_in = None
            else:
                raise FebrisError(f"{name} has no installed live version to roll back.")
            return index.live[-1] if index.live else None

    def chosen(self, spec: ModelSpec, demo: Lane | None) -> dict[Lane, tuple[Grade, str]]:
        """Return the grade and version that runs in each lane.

        `demo` is the lane for a demo-grade stand-in, or None to use none.
        """
        return self.index(spec.name).chosen(spec, demo)

    def deploy(
        self, spec: ModelSpec, context: Context, demo: Lane | None, *, with_modes: bool = False
    ) -> list[DeployedModel]:
        """Load the versions that are chosen for a model. Unless `with_modes`, they assess everyone."""
        cuts = context.settings.of_model(spec.settings).cuts_in_words()
        note = f"Cuts in force: {cuts}." if cuts else ""
        index, deployed = self.index(spec.name), []
        modes = index.modes if with_modes else Modes()
        for lane, (grade, version) in index.chosen(spec, demo).items():
            folder, trained_cuts = self.folder_to_load(spec, version), self.trained_cuts(spec, version)
            model = DeployedModel(
                spec, spec.load(folder, context), version, grade, lane, note, trained_cuts, modes=modes
            )
            deployed.append(model.with_cuts(index.cuts_of(version)))
        return deployed

    @contextmanager
    def _editing(self, name: str) -> Iterator[Index]:
        """Lend a model's index under a lock, and save it unless the block raises."""
        self._home.mkdir(mode=0o700, parents=True, exist_ok=True)
        (self._root / name).mkdir(parents=True, exist_ok=True)
        with FileLock(self._root / name / ".lock"):
            before, index = self.index(name), self.index(name)
            yield index
            index.format = _FORMAT_WITHOUT_MODES if index.modes == Modes() else FORMAT
            if self._before_saving:
                self._before_saving(before, index)
            write_durably(self.index_path(name), msgspec.json.format(msgspec.json.encode(index)))
