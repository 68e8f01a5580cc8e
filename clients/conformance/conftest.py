"""Runs each scenario for each adapter, on one node and on a cluster."""

import os
import zlib
from contextlib import ExitStack
from functools import partial

import pytest

import servers
from harness import adapter as adapters
from harness.app import App, shut_down
from harness.database import Database
from harness.deployment import PRODUCTION, WITH_MODULE, Clusters, Deployment

BINARIES = os.environ.get("CACHEWALL_SERVERS", servers.BINARY).split(":")
# On a busy machine the default of a second would turn any scenario into one about an outage.
PATIENT_TIMEOUT_MS = 20_000
FAILED = pytest.StashKey[bool]()


def pytest_addoption(parser):
    parser.addoption("--adapter", action="append", choices=adapters.NAMES, help="default: all")
    parser.addoption("--no-build", action="store_true", help="use the adapters as they were last built")


def chosen_adapters(config):
    return config.getoption("adapter") or adapters.NAMES


def pytest_sessionstart(session):
    config = session.config
    if not (
        hasattr(config, "workerinput") or config.getoption("no_build") or config.getoption("collectonly")
    ):
        adapters.build(chosen_adapters(config))


def pytest_generate_tests(metafunc):
    names = chosen_adapters(metafunc.config)
    if "adapter_name" in metafunc.fixturenames:
        metafunc.parametrize("adapter_name", names)
    if "topology" in metafunc.fixturenames:
        only = metafunc.definition.get_closest_marker("only")
        metafunc.parametrize("topology", only.args if only else ["single", "cluster"])


def pytest_collection_modifyitems(items):
    # Workers take runs of neighbours, so each starts few adapters.
    items.sort(
        key=lambda item: item.callspec.params.get("adapter_name", "") if hasattr(item, "callspec") else ""
    )


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed:
        item.stash[FAILED] = True
        fixtures = item.funcargs or {}
        for used in fixtures.get("used_adapters", []):
            report.sections.append((f"standard error of {used.name}", used.log()[-6000:]))
            running = [repr(call) for call in used.calls if not call.has_ended]
            report.sections.append((f"running calls of {used.name}", "\n".join(running[:10])))
        for deployment in fixtures.get("deployments", []):
            last = "\n".join(map(repr, deployment.commands[-25:]))
            report.sections.append((f"last commands to {deployment.binary}", last))
    return report


@pytest.fixture(scope="session")
def clusters():
    spares = Clusters()
    yield spares
    spares.close()


@pytest.fixture(scope="session")
def processes():
    """This worker's long-lived adapters, by name."""
    started = {}
    yield started
    for process in started.values():
        process.kill()


@pytest.fixture
def binary(request):
    """Adapters take the servers in turn, so that each scenario meets them all."""
    name = request.node.callspec.params.get("adapter_name", adapters.NAMES[0])
    turn = zlib.crc32(request.node.name.replace(name, "").encode()) + adapters.NAMES.index(name)
    return BINARIES[turn % len(BINARIES)]


@pytest.fixture
def deployments():
    started = []
    yield started
    with ExitStack() as stack:
        for deployment in started:
            stack.callback(deployment.close)


@pytest.fixture
def deploy(request, topology, binary, clusters, deployments):
    """Starts servers for this scenario alone. The arguments are `Deployment`'s."""

    def start(kind=Deployment, **settings):
        if request.node.get_closest_marker("production"):
            settings.setdefault("config", WITH_MODULE + PRODUCTION)
        is_cluster = topology == "cluster"
        is_usual = is_cluster and kind is Deployment and not settings
        deployments.append(clusters.take(binary) if is_usual else kind(binary, is_cluster, **settings))
        deployments[-1].wait_until_ready()
        return deployments[-1]

    return start


@pytest.fixture
def redis(deploy):
    return deploy()


@pytest.fixture
def db():
    return Database()


@pytest.fixture
def used_adapters():
    """The adapters of this scenario, each with its open instances."""
    return {}


@pytest.fixture
def use_adapter(request, processes, used_adapters, deployments, db):
    """Gives the worker's process of an adapter, or a new one that the scenario may kill."""

    def use(name, own_process=False):
        if own_process:
            process = adapters.Adapter(name)
        else:
            if name not in processes or not processes[name].is_alive:
                processes[name] = adapters.Adapter(name)
            process = processes[name]
        used_adapters.setdefault(process, [])
        return process

    yield use

    for deployment in deployments:
        deployment.stop_faults()
    db.resume()
    # What a failed scenario left running must not reach the next one.
    unclean = set(used_adapters)
    try:
        for process, apps in used_adapters.items():
            if process.is_alive and not request.node.stash.get(FAILED, False):
                shut_down(process, apps)
                process.forget()
                if process in processes.values():
                    unclean.remove(process)
    finally:
        for process in unclean:
            process.kill()


@pytest.fixture
def adapter(adapter_name, use_adapter):
    return use_adapter(adapter_name)


@pytest.fixture
def every_adapter(request, use_adapter):
    names = chosen_adapters(request.config)
    if len(names) < 2:
        pytest.skip("needs two adapters")
    return [use_adapter(name) for name in names]


@pytest.fixture(autouse=True)
def _skip_without_feature(request):
    for needs in request.node.iter_markers("needs"):
        if needs.args[0] not in request.getfixturevalue("adapter").features:
            pytest.skip(f"the adapter has no feature '{needs.args[0]}'")


@pytest.fixture
def open_at(used_adapters, db):
    """Opens an instance with exactly these settings. Gives it, and the ended call that opened it."""

    def start(process, address, options):
        app = App(process, db)
        used_adapters[process].append(app)
        opening = app.call("open", redis=address, options=options)
        opening.outcome(adapters.START_PATIENCE)
        return app, opening

    return start


@pytest.fixture
def open_on(open_at, topology, deployments, request):
    """Opens an instance on the scenario's servers. An option of None is left at the package's default."""

    def start(process, client=None, **options):
        deployment = deployments[0] if deployments else request.getfixturevalue("redis")
        options = {"timeout_ms": PATIENT_TIMEOUT_MS} | options
        options = {name: value for name, value in options.items() if value is not None}
        app, opening = open_at(process, deployment.address | (client or {}), options)
        opening.result()
        return app

    return start


@pytest.fixture
def open_app(adapter, open_on):
    return partial(open_on, adapter)


@pytest.fixture
def open_impatient(open_app, redis):
    """Opens an instance with the default time-out, and waits out any outage from a slow start."""

    def start(**options):
        app = open_app(timeout_ms=None, **options)
        keys = [redis.keys_on(node, 1, "warm-up")[0] for node in redis.nodes]
        for key in keys:
            redis.store(key, "cached")

        def read(key):
            return app.call("get", lambda question: question.answer(rows={}), key=key).result()

        servers.wait_until(lambda: all(map(read, keys)), "every node to be in use")
        return app

    return start


@pytest.fixture
def app(redis, open_app):
    return open_app()


@pytest.fixture
def other(redis, open_app):
    """Another process of the same application."""
    return open_app()
