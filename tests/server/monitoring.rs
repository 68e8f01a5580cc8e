//! The files of `monitoring/` with the real exporter and the real Prometheus. `monitoring/check` runs these.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::Duration;

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{Client, Server, free_port, wait_until};

/// Names that would break a parser or a label, and two that differ only past what INFO shows of a name.
fn awkward_names() -> Vec<Vec<u8>> {
    let names: [&[u8]; 6] =
        [b"", b"a:b;c", b"a%3Ab", b"x,open=1\r\ncachewall_hits:9", b"\"}{{$1\\", b"\xff\0"];
    let long = |last| [vec![b'n'; 200], vec![last]].concat();
    names.map(Vec::from).into_iter().chain([long(b'1'), long(b'2')]).collect()
}

fn shipped(file: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("monitoring").join(file)
}

fn text_of(file: &str) -> String {
    std::fs::read_to_string(shipped(file)).unwrap()
}

/// A program that serves HTTP on a port of its own until it is dropped.
struct Service {
    address: String,
    process: Child,
    log: PathBuf,
}

impl Service {
    fn start(command: &mut Command, folder: &Path) -> Self {
        let port = free_port();
        let (address, log) = (format!("127.0.0.1:{port}"), folder.join(format!("{port}.log")));
        command.arg(format!("--web.listen-address={address}")).current_dir(folder);
        let process = command.stderr(File::create(&log).unwrap()).spawn();
        Self { address, log, process: process.unwrap_or_else(|error| panic!("{command:?}: {error}")) }
    }

    fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap()
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
        if std::thread::panicking() {
            eprintln!("{}", self.log());
        }
    }
}

/// Prometheus with the shipped configuration, and an exporter for each server.
struct Monitor {
    prometheus: Service,
    exporters: Vec<Service>,
    _folder: TempDir,
}

impl Monitor {
    fn watch(servers: &[&Server]) -> Self {
        let folder = TempDir::new().unwrap();
        let exporter = std::env::var("CACHEWALL_EXPORTER").unwrap_or("prometheus-redis-exporter".into());
        let export = |server: &&Server| {
            // The least that the manual says the exporter needs.
            server.client().ok("ACL SETUSER exporter on >secret +info +eval +config|get");
            let mut command = Command::new(&exporter);
            command.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
            command.arg(format!("-redis.addr=redis://127.0.0.1:{}", server.port));
            command.args(["-redis.user=exporter", "-redis.password=secret"]);
            Service::start(command.arg("-script").arg(shipped("cachewall.lua")), folder.path())
        };
        let exporters: Vec<_> = servers.iter().map(export).collect();

        let targets: Vec<_> = exporters.iter().map(|exporter| &exporter.address).collect();
        let config = text_of("prometheus.yml").replace("15s", "2s");
        let (before, after) = config.split_once(r#"["localhost:9121"]"#).expect("the one target");
        std::fs::write(folder.path().join("prometheus.yml"), format!("{before}{targets:?}{after}")).unwrap();
        std::fs::copy(shipped("alerts.yml"), folder.path().join("alerts.yml")).unwrap();
        let arguments = ["--config.file=prometheus.yml", "--storage.tsdb.path=data"];
        let prometheus = Service::start(Command::new("prometheus").args(arguments), folder.path());
        wait_until("Prometheus starts", || prometheus.log().contains("Server is ready"));
        Self { prometheus, exporters, _folder: folder }
    }

    /// Fails unless the query parses.
    #[track_caller]
    fn query(&self, query: &str) -> Vec<Value> {
        let url = format!("http://{}", self.prometheus.address);
        let output = Command::new("promtool").args(["query", "instant", "-o", "json", &url, query]).output();
        let output = output.expect("promtool runs");
        assert!(output.status.success(), "{query}: {}", String::from_utf8_lossy(&output.stderr));
        serde_json::from_slice(&output.stdout).unwrap()
    }

    /// The series of one server, each by its name without `_total`, and its group.
    fn figures(&self, server: usize) -> Figures {
        let instance = &self.exporters[server].address;
        let figure = |series: &Value| {
            let mut labels = series["metric"].as_object().unwrap().clone();
            let mut take = |label| labels.remove(label).map(|value| value.as_str().unwrap().to_owned());
            let name = take("__name__").unwrap().trim_end_matches("_total").to_owned();
            let group = take("group").unwrap_or_default();
            assert_eq!(labels.keys().collect::<Vec<_>>(), ["instance", "job"]);
            ((name, group), series["value"][1].as_str().unwrap().parse().unwrap())
        };
        self.query(&format!("{{__name__=~'cachewall_.*', instance='{instance}'}}"))
            .iter()
            .map(figure)
            .collect()
    }

    /// The alerts whose condition holds for one server, whether or not it has held for long enough.
    fn alerts(&self, server: usize) -> BTreeSet<String> {
        let alerts = self.query(&format!("ALERTS{{instance='{}'}}", self.exporters[server].address));
        alerts.iter().map(|alert| alert["metric"]["alertname"].as_str().unwrap().into()).collect()
    }
}

type Figures = BTreeMap<(String, String), f64>;

fn figures_in_info(client: &mut Client) -> Figures {
    let mut figures = Figures::new();
    let mut add = |name: String, group: &str, value: &str| {
        figures.entry((name, group.into())).or_insert(value.parse().unwrap());
    };
    for (name, value) in client.ok("INFO cachewall").text().lines().filter_map(|line| line.split_once(':')) {
        let fields: Vec<_> = value.split(',').filter_map(|field| field.split_once('=')).collect();
        match fields.split_first() {
            Some(((_, group), rest)) => {
                rest.iter().for_each(|(field, value)| add(format!("cachewall_group_{field}"), group, value));
            }
            None => add(name.into(), "", value),
        }
    }
    figures
}

/// Waits until the two are equal, and shows them if they never are.
#[track_caller]
fn await_same<T: PartialEq + std::fmt::Debug>(what: &str, mut both: impl FnMut() -> (T, T)) {
    let mut last = scopeguard::guard_on_unwind(None, |last| eprintln!("got and wanted: {last:?}"));
    wait_until(what, || {
        // Each look starts a program.
        std::thread::sleep(Duration::from_millis(200));
        let (got, wanted) = last.insert(both());
        got == wanted
    });
}

fn load(client: &mut Client, key: &str, group: &[u8]) {
    let read = client.ok([b"CACHE.GETOREXPIRE", key.as_bytes(), b"GROUP", group, b"20"]).read();
    assert_eq!(client.ok(format!("CACHE.FILL {key} {} row 600000 TAGS 1 tag", read.lease())), 1);
}

#[test]
#[ignore = "needs the exporter and Prometheus; run monitoring/check"]
fn every_figure_of_info_is_exported_in_any_state() {
    let primary = Server::start();
    let replica = primary.replica(&["replica-serve-stale-data no"]);
    let monitor = Monitor::watch(&[&primary, &replica]);
    let (mut client, mut on_replica) = (primary.client(), replica.client());
    for (key, name) in awkward_names().iter().enumerate() {
        load(&mut client, &key.to_string(), name);
    }
    // Of the two that look the same, the busier is exported.
    client.ok([
        b"CACHE.GETOREXPIRE",
        b"busy".as_slice(),
        b"LEASE",
        b"600000",
        b"GROUP",
        &awkward_names()[7],
        b"20",
    ]);
    replica.catch_up_with(&primary);
    assert_eq!(client.counter("groups"), awkward_names().len() as i64);

    // A script without flags would be held or refused in these states.
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    client.ok("CONFIG SET maxmemory 1");
    client.ok("CLIENT PAUSE 600000 WRITE");
    on_replica.ok(format!("REPLICAOF 127.0.0.1 {}", silent.local_addr().unwrap().port()));
    // Each gets a hit, so that no scrape from before will do.
    client.ok("CACHE.GET 0");
    let serve_stale = |choice| format!("CONFIG SET replica-serve-stale-data {choice}");
    on_replica.pipeline([serve_stale("yes"), "CACHE.GET 0".into(), serve_stale("no")]);
    assert_eq!(on_replica.counter("hits"), 1);
    await_same("the primary's are exported", || (monitor.figures(0), figures_in_info(&mut client)));
    await_same("the replica's are exported", || (monitor.figures(1), figures_in_info(&mut on_replica)));
}

#[test]
#[ignore = "needs the exporter and Prometheus; run monitoring/check"]
fn every_query_of_the_dashboard_finds_series() {
    let server = Server::start();
    let monitor = Monitor::watch(&[&server]);
    load(&mut server.client(), "row", b"users");
    let rates = || monitor.query("rate(cachewall_group_loads_total[5m])").len();
    await_same("there are two scrapes", || (rates(), 1));

    let dashboard: Value = serde_json::from_str(&text_of("dashboard.json")).unwrap();
    let expand = |query: &str| {
        let query = query.replace("$instance", &monitor.exporters[0].address);
        query.replace("$group", "users").replace("$__rate_interval", "5m")
    };
    let mut queries = String::new();
    let panels = dashboard["panels"].as_array().unwrap().iter().filter(|panel| panel["type"] != "row");
    for target in panels.flat_map(|panel| panel["targets"].as_array().unwrap()) {
        let query = expand(target["expr"].as_str().unwrap());
        let [series] = &monitor.query(&query)[..] else { panic!("not one series: {query}") };
        for rest in target["legendFormat"].as_str().unwrap().split("{{").skip(1) {
            let label = rest.split_once("}}").unwrap().0;
            assert!(series["metric"][label].is_string(), "no {label} for the legend of {query}");
        }
        queries += &query;
    }
    for (name, _) in monitor.figures(0).keys() {
        let is_shown = [format!("{name}{{"), format!("{name}_total{{")].iter().any(|it| queries.contains(it));
        assert!(is_shown, "no panel shows {name}");
    }
    let variables = dashboard["templating"]["list"].as_array().unwrap();
    for variable in variables.iter().filter(|variable| variable["type"] == "query") {
        let call = variable["query"].as_str().unwrap().strip_prefix("label_values(").unwrap();
        let (query, label) = call.trim_end_matches(')').rsplit_once(", ").unwrap();
        assert!(monitor.query(&expand(query))[0]["metric"][label].is_string(), "{variable}");
    }
}

/// A rule that names a series or a label wrongly never holds, so this also shows that they all exist.
#[test]
#[ignore = "needs the exporter and Prometheus; run monitoring/check"]
fn real_trouble_sets_off_every_alert() {
    const TROUBLED: usize = 0;
    const HEALTHY: usize = 1;
    const BARE: usize = 2;
    let server = Server::with(&["maxclients 30", "maxmemory-policy allkeys-lru"]);
    let (healthy, bare) = (Server::start(), Server::launch(&[]).unwrap());
    let monitor = Monitor::watch(&[&server, &healthy, &bare]);
    // A rate needs a scrape from before.
    await_same("both are scraped", || (monitor.query("cachewall_hits_total").len(), 2));

    let mut client = healthy.client();
    load(&mut client, "row", b"users");
    client.pipeline(["LOCK.ACQUIRE job a 600000", "LOCK.RELEASE job a"]);

    let mut client = server.client();
    let lease = client.read("down GROUP down 5 BREAKER 1 600000").lease();
    client.ok(format!("CACHE.FAIL down {lease} BACKOFF 600000"));
    assert_eq!(client.read("down GROUP down 5 BREAKER 1 600000").status, "failed");
    client.read("slow LEASE 600000 GROUP full 1").lease();
    let queue = |key| server.blocked(format!("CACHE.GETOREXPIRE {key} MAXWAIT 600000 GROUP full 1"));
    let _queued: Vec<_> = (0..16).map(queue).collect();
    let lease = client.read("unknown FILTER missing item").lease();
    client.ok("DEL unknown");
    assert_eq!(client.ok(format!("CACHE.ABSENT unknown {lease}")), 0);
    client.read("late LEASE 1").lease();
    client.read("late LEASE 600000 MAXWAIT 600000").lease();
    client.ok("LOCK.ACQUIRE job a 1");
    client.ok("LOCK.ACQUIRE job b 600000 MAXWAIT 600000").int();

    let rules = text_of("alerts.yml");
    let names = rules.lines().filter_map(|line| line.trim().strip_prefix("- alert: "));
    let mut wanted: BTreeSet<_> = names.map(String::from).collect();
    let manual = text_of("../docs/operations.md");
    for name in &wanted {
        assert!(manual.contains(name.trim_start_matches("Cachewall")), "the manual lacks {name}");
        assert!(text_of("alerts.test.yml").contains(name), "no case tests {name}");
    }
    let missing = BTreeSet::from([wanted.take("CachewallMetricsMissing").unwrap()]);
    let set_aside = wanted.take("CachewallLocksSetAside").unwrap();
    await_same("the alerts hold", || (monitor.alerts(TROUBLED), wanted.clone()));
    client.ok("CONFIG SET maxmemory 1");
    await_same("a lock is set aside", || (monitor.alerts(TROUBLED).contains(&set_aside), true));
    await_same("the missing module is noticed", || (monitor.alerts(BARE), missing.clone()));
    await_same("the healthy server has no alert", || (monitor.alerts(HEALTHY), BTreeSet::new()));
}
