"""What the commands that only read a cluster share: their options, and getting the cluster."""

import gc
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from scheduler.cli.inputs import BadInput, plugins_option, read_config, read_registry

if TYPE_CHECKING:
    from scheduler.analysis.documents import Dump, Progress
    from scheduler.analysis.manifests import Manifests
    from scheduler.analysis.policy import Policy
    from scheduler.analysis.world import World

F = TypeVar("F", bound=Callable[..., Any])

_CONNECTION = [
    click.option("--kubeconfig", metavar="FILE", help="Default: as kubectl."),
    click.option("--context", metavar="NAME", help="Default: the kubeconfig's current one."),
]
_QUESTION = [
    click.option("-n", "--namespace", metavar="NAME", help="Default: the context's."),
    click.option(
        "--cluster",
        multiple=True,
        metavar="FILE",
        help="Read a snapshot or `kubectl get -o yaml|json` output, not a server. Repeatable.",
    ),
    *_CONNECTION,
    click.option(
        "--config",
        metavar="FILE",
        help="A KubeSchedulerConfiguration. Default: an installed Berth's, or else the defaults.",
    ),
    plugins_option,
    click.option("--seed", type=int, default=0, help="Break ties as `berth run --seed` does."),
    click.option("-o", "--output", type=click.Choice(["json"]), help="The whole answer, as JSON."),
]


def _adding(options: Sequence[Callable[[Any], Any]]) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


connection_options, question_options = _adding(_CONNECTION), _adding(_QUESTION)


@dataclass
class Source:
    kubeconfig: str | None
    context: str | None
    namespace: str | None = None
    cluster: Sequence[str] = ()
    config: str | None = None
    plugins: Sequence[Path] = ()

    def dump(self, progress: "Progress", events_of: str | None = None) -> "Dump":
        if not self.cluster:
            from scheduler.analysis.live import read_cluster

            return read_cluster(self.kubeconfig, self.context, self.namespace, events_of, progress)
        if self.kubeconfig or self.context:
            raise click.UsageError("--cluster takes the place of --kubeconfig and --context")
        from scheduler.analysis.files import read_dump

        dump = read_dump(self.cluster, progress)
        dump.namespace = self.namespace or dump.namespace
        return dump

    def manifests(self, files: Sequence[str], dump: "Dump") -> "Manifests":
        from scheduler.analysis.files import read_files
        from scheduler.analysis.manifests import Manifests

        if [*files, *self.cluster, self.config].count("-") > 1:
            raise click.UsageError("only one file can be read from standard input")
        return Manifests.read(read_files(files), dump.namespace)

    def world(self, dump: "Dump", seed: int, progress: "Progress") -> "World":
        from scheduler.analysis.world import World

        world = World(dump, self.policy(dump, self.config), seed, progress)
        _collect_only_new_objects()
        return world

    def policy(self, dump: "Dump", config: str | None) -> "Policy":
        from scheduler.analysis.policy import given_policy, installed_policy

        if config:
            policy = given_policy(read_config(config, self.plugins, as_default=None), config)
        else:
            policy = installed_policy(dump, read_registry(self.plugins))
        if policy.fetches_data():
            from scheduler.analysis.live import refresh_plugins

            refresh_plugins(policy, (self.kubeconfig, self.context) if dump.live else None)
        return policy


@contextmanager
def answering() -> Iterator["Progress"]:
    """Turns the faults of input into exit code 2, and shows progress meanwhile."""
    # The model is one large heap that lives to the end: looking for cycles in it is wasted.
    gc.disable()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy's threads only slow its import
    from scheduler.analysis.errors import AnalysisError
    from scheduler.cli.screen import printable, progress_bar
    from scheduler.framework.statuses import PluginError

    try:
        with progress_bar() as progress:
            yield progress
    except (AnalysisError, PluginError) as error:
        raise BadInput(printable(str(error))) from None
    finally:
        _collect_only_new_objects()


def _collect_only_new_objects() -> None:
    gc.freeze()
    gc.set_threshold(50_000)  # most of what is made from here on also stays
    gc.enable()
