//! Lets the conformance suite drive this crate. `clients/conformance/adapter.md` has the protocol.

use std::collections::HashMap;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex};
use std::time::Duration;

use cachewall_client::{
    Builder, Cache, Codec, Error, IdFilter, IdPage, IdSource, Json, LoadError, Rate, Server, Tagged,
};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use redis::sentinel::{SentinelClientBuilder, SentinelServerType};
use redis::{Client, ConnectionAddr, IntoConnectionInfo, RedisConnectionInfo, TlsCertificates};
use serde_json::{Value, json};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

static INSTANCES: LazyLock<Mutex<HashMap<String, Instance>>> = LazyLock::new(Mutex::default);
static CALLS: LazyLock<Mutex<HashMap<Value, CancellationToken>>> = LazyLock::new(Mutex::default);
static QUESTIONS: LazyLock<Mutex<HashMap<Value, oneshot::Sender<Value>>>> = LazyLock::new(Mutex::default);

#[derive(Clone)]
struct Instance {
    cache: Cache<NoPoison>,
    filter: Option<IdFilter>,
}

#[derive(Clone)]
struct NoPoison;

impl Codec<Value> for NoPoison {
    fn encode(&self, value: &Value) -> Result<Vec<u8>, LoadError> {
        Json.encode(value)
    }

    fn decode(&self, bytes: &[u8]) -> Result<Value, LoadError> {
        Json.decode(bytes)
            .and_then(|value: Value| if value == "poison" { Err("poison".into()) } else { Ok(value) })
    }
}

fn main() -> io::Result<()> {
    env_logger::builder().filter_level(log::LevelFilter::Info).init();
    let runtime = tokio::runtime::Runtime::new()?;
    for line in io::stdin().lines() {
        let message: Value = serde_json::from_str(&line?)?;
        if message["answer"].is_null() {
            runtime.spawn(run(message));
        } else if let Some(asker) = QUESTIONS.lock().unwrap().remove(&message["answer"]) {
            let _ = asker.send(message);
        }
    }
    runtime.shutdown_background();
    Ok(())
}

/// The call can be cancelled from now on, even before it is first polled.
fn run(call: Value) -> BoxFuture<'static, ()> {
    let (id, cancel) = (call["id"].clone(), CancellationToken::new());
    CALLS.lock().unwrap().insert(id.clone(), cancel.clone());
    async move {
        let end = match cancel.run_until_cancelled(perform(&call)).await {
            Some(Ok(result)) => json!({"id": id, "ok": result}),
            Some(Err(error)) => {
                let (kind, message) = describe(&error);
                json!({"id": id, "error": kind, "message": message})
            }
            None => json!({"id": id, "error": "cancelled", "message": ""}),
        };
        CALLS.lock().unwrap().remove(&id);
        println!("{end}");
    }
    .boxed()
}

fn describe(error: &Error) -> (&'static str, String) {
    let kind = match error {
        Error::Load(thrown) => return ("loader", thrown.to_string()),
        Error::Unavailable => "unavailable",
        Error::Codec(_) => "codec",
        Error::Recursion(_) => "recursion",
        Error::LockBusy => "busy",
        Error::LockLost => "lost",
        Error::NoModule(_) => "no_module",
        Error::Redis(_) => "redis",
        _ => "other",
    };
    (kind, error.to_string())
}

async fn perform(call: &Value) -> Result<Value, Error> {
    let (id, on, key) = (call["id"].clone(), text(&call["on"]), text(&call["key"]));
    match text(&call["op"]) {
        "features" => return Ok(json!(["cancel"])),
        "cancel" => {
            CALLS.lock().unwrap().get(&call["call"]).inspect(|call| call.cancel());
            return Ok(Value::Null);
        }
        "open" => {
            let cache =
                configure(Cache::builder(server(&call["redis"])?), &call["options"]).connect().await?;
            let instance = Instance { cache: cache.with_codec(NoPoison), filter: None };
            INSTANCES.lock().unwrap().insert(on.to_owned(), instance);
            return Ok(Value::Null);
        }
        _ => {}
    }
    let missing = |what: &str| Error::Invalid(format!("no such {what}"));
    let Instance { cache, filter } = INSTANCES.lock().unwrap().get(on).cloned().ok_or(missing("instance"))?;
    let load_one = || {
        let rows = load(id.clone(), vec![key.to_owned()]);
        async { Ok(rows.await?.pop().map_or(Tagged::new(None, [""; 0]), |(_, row)| row)) }
    };
    let is_soft = call["soft"] == true;
    match text(&call["op"]) {
        "get" if call["item"].is_null() => return Ok(json!(cache.get_or_load(key, load_one).await?)),
        "get" => {
            let filter = filter.ok_or(missing("filter"))?;
            return Ok(json!(cache.get_filtered(key, &filter, text(&call["item"]), load_one).await?));
        }
        "get_many" => {
            let keys = texts(&call["keys"]);
            return Ok(json!(cache.get_many(&keys, move |keys| load(id.clone(), keys)).await?));
        }
        "rate" => {
            let period = duration(&call["period_ms"]).unwrap_or_default();
            let taken =
                cache.rate_limit(key, Rate::new(count(&call["limit"]).unwrap_or(0).into(), period)).await?;
            let retry_after_ms = taken.retry_after.as_millis();
            return Ok(
                json!({"allowed": taken.allowed, "remaining": taken.remaining, "retry_after_ms": retry_after_ms}),
            );
        }
        "dropped_purges" => return Ok(json!(cache.dropped_purges())),
        "refresh" => cache.refresh(key, load_one).await?,
        "put" => cache.put_tagged(key, &call["value"], texts(&call["tags"])).await?,
        "purge" if is_soft => cache.purge_soft(key).await?,
        "purge" => cache.purge(key).await?,
        "purge_tags" if is_soft => cache.purge_tags_soft(texts(&call["tags"])).await?,
        "purge_tags" => cache.purge_tags(texts(&call["tags"])).await?,
        "clear" => cache.clear(text(&call["prefix"])).await?,
        "filter" => {
            let capacity = count(&call["capacity"]).unwrap_or(0).into();
            let filter = Some(cache.id_filter(text(&call["name"]), capacity, Table(id))?);
            INSTANCES.lock().unwrap().insert(on.to_owned(), Instance { cache, filter });
        }
        "filter_add" => filter.ok_or(missing("filter"))?.add(text(&call["item"])).await?,
        "lock" => lock(&cache, call).await?,
        "close" => {
            cache.close().await;
            INSTANCES.lock().unwrap().remove(on);
        }
        _ => return Err(missing("operation")),
    }
    Ok(Value::Null)
}

async fn lock(cache: &Cache<NoPoison>, call: &Value) -> Result<(), Error> {
    let mut request = cache.lock_all(texts(&call["keys"]));
    if call["mode"] == "read" {
        request = request.read();
    }
    request = set(request, count(&call["permits"]), |request, count| request.permits(count));
    request = set(request, duration(&call["ttl_ms"]), |request, time| request.ttl(time));
    request = set(request, duration(&call["wait_ms"]), |request, time| request.wait(time));
    let guard = request.await?;
    let held = json!({"id": call["id"], "kind": "held", "fence": guard.fence, "token": guard.token()});
    let worked = tokio::select! {
        answer = ask(held) => answer.map(drop).map_err(Error::Load),
        () = guard.lost() => {
            println!("{}", json!({"event": "lost", "id": call["id"]}));
            Ok(())
        }
    };
    worked.and(guard.release().await)
}

async fn ask(mut question: Value) -> Result<Value, LoadError> {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    loop {
        let (sender, answer) = oneshot::channel();
        question["ask"] = NEXT.fetch_add(1, Relaxed).into();
        QUESTIONS.lock().unwrap().insert(question["ask"].clone(), sender);
        println!("{question}");
        let mut answer = answer.await?;
        let message = text(&answer["message"]);
        match answer["throw"].as_str() {
            Some("outage") => return Err(io::Error::new(io::ErrorKind::TimedOut, message).into()),
            Some(_) => return Err(message.into()),
            None if answer["call"].is_null() => return Ok(answer),
            None => run(answer["call"].take()).await,
        }
    }
}

async fn load(id: Value, keys: Vec<String>) -> Result<Vec<(String, Tagged<Value>)>, LoadError> {
    let answer = ask(json!({"id": id, "kind": "load", "keys": keys})).await?;
    let rows = keys.into_iter().filter_map(|key| {
        let row = answer["rows"].get(&key)?;
        let value = Some(row["value"].clone()).filter(|value| !value.is_null());
        Some((key, Tagged::new(value, texts(&row["tags"]))))
    });
    Ok(rows.collect())
}

/// The suite's table, asked in the name of the call that gave it.
struct Table(Value);

impl IdSource for Table {
    async fn ids_after(&self, mark: Option<&str>) -> Result<Option<IdPage>, LoadError> {
        let answer = ask(json!({"id": self.0, "kind": "ids", "after": mark})).await?;
        let page = IdPage { ids: texts(&answer["ids"]), mark: text(&answer["mark"]).to_owned() };
        Ok(Some(page).filter(|page| !page.ids.is_empty()))
    }

    async fn wait_for_open_inserts(&self) -> Result<(), LoadError> {
        ask(json!({"id": self.0, "kind": "open_inserts"})).await.map(drop)
    }
}

fn server(redis: &Value) -> Result<Server, Error> {
    let (host, port) = (text(&redis["host"]).to_owned(), count(&redis["port"]).unwrap_or(0) as u16);
    let (username, password) = (redis["username"].as_str(), redis["password"].as_str());
    if let Some(name) = redis["sentinel"].as_str() {
        let mut builder =
            SentinelClientBuilder::new([ConnectionAddr::Tcp(host, port)], name, SentinelServerType::Master)?;
        builder = set(builder, username, SentinelClientBuilder::set_client_to_redis_username);
        builder = set(builder, password, SentinelClientBuilder::set_client_to_redis_password);
        return Ok(builder.build()?.into());
    }
    let mut login = set(RedisConnectionInfo::default(), username, RedisConnectionInfo::set_username);
    login = set(login, password, RedisConnectionInfo::set_password);
    let info = |scheme| {
        format!("{scheme}://{host}:{port}").into_connection_info().map(|info| info.set_redis_settings(login))
    };
    let client = match redis["tls_ca"].as_str() {
        Some(file) => {
            let root_cert = Some(std::fs::read(file).map_err(redis::RedisError::from)?);
            Client::build_with_tls(info("rediss")?, TlsCertificates { client_tls: None, root_cert })?
        }
        None => Client::open(info("redis")?)?,
    };
    if redis["cluster"] == true {
        Server::cluster([client.get_connection_info().clone()])
    } else {
        Ok(client.into())
    }
}

fn configure(mut builder: Builder, options: &Value) -> Builder {
    builder = set(builder, options["group"].as_str(), Builder::group);
    builder = set(builder, count(&options["max_loads"]), Builder::max_loads);
    builder = set(builder, duration(&options["fresh_ms"]), Builder::fresh);
    builder = set(builder, duration(&options["stale_ms"]), Builder::stale);
    builder = set(builder, duration(&options["wait_ms"]), Builder::wait);
    builder = set(builder, duration(&options["settle_ms"]), Builder::settle);
    builder = set(builder, duration(&options["timeout_ms"]), Builder::timeout);
    builder = set(builder, count(&options["outage_loads"]), Builder::outage_loads);
    builder = set(builder, count(&options["max_refreshes"]), Builder::max_refreshes);
    set(builder, count(&options["max_kept_purges"]).map(|count| count as usize), Builder::max_kept_purges)
}

/// A field that the suite left out keeps its default.
fn set<B, T>(builder: B, value: Option<T>, setter: impl FnOnce(B, T) -> B) -> B {
    match value {
        Some(value) => setter(builder, value),
        None => builder,
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn texts(value: &Value) -> Vec<String> {
    value.as_array().into_iter().flatten().map(|item| text(item).to_owned()).collect()
}

fn count(value: &Value) -> Option<u32> {
    value.as_u64()?.try_into().ok()
}

fn duration(ms: &Value) -> Option<Duration> {
    ms.as_u64().map(Duration::from_millis)
}
