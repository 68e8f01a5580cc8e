//! What the server knows of the commands: documentation, arity, flags and keys.

use crate::support::{Client, Reply, Server};

fn names(client: &mut Client) -> Vec<String> {
    client.ok("COMMAND LIST FILTERBY MODULE cachewall").items().iter().map(Reply::text).collect()
}

fn texts(reply: &Reply) -> Vec<String> {
    reply.items().iter().map(Reply::text).collect()
}

#[test]
fn every_command_has_docs_keys_and_categories() {
    let server = Server::start();
    let (mut client, has_categories) = (server.client(), !server.is_redis_7_0());
    let names = names(&mut client);
    assert!(names.len() >= 20);
    for name in names {
        let docs = client.ok(format!("COMMAND DOCS {name}"));
        assert!(docs.field(&name).field("summary").text().ends_with('.'), "{name}");
        assert!(!docs.field(&name).field("arguments").items().is_empty(), "{name}");

        let info = client.ok(format!("COMMAND INFO {name}"));
        let [_, _, flags, first_key, _, _, categories, _, key_specs, ..] = info.items()[0].items() else {
            panic!()
        };
        let has_key = !["cache.hotkeys", "cache.groupreset", "cache.purgetags"].contains(&name.as_str());
        assert_eq!((first_key.int() == 1, !key_specs.items().is_empty()), (has_key, has_key), "{name}");
        let writes = texts(flags).contains(&"write".into());
        let is_admin = name == "cache.groupreset";
        assert_eq!(texts(flags).contains(&"admin".into()), is_admin, "{name}");
        assert_eq!(texts(flags).contains(&"readonly".into()), !writes && !is_admin, "{name}");
        if has_categories {
            let is_internal = ["cw.apply", "cw.probe"].contains(&name.as_str());
            for category in [
                if writes {
                    "@write"
                } else if is_admin {
                    "@admin"
                } else {
                    "@read"
                },
                if is_internal || is_admin { "@dangerous" } else { "@cachewall" },
            ] {
                assert!(texts(categories).contains(&category.into()), "{name} {category}");
            }
        }
    }
}

#[test]
fn arity_follows_from_the_declaration() {
    let server = Server::start();
    for (name, arity) in [
        ("cache.getorexpire", -2),
        ("cache.fill", -5),
        ("cache.get", 2),
        ("cache.markstale", -2),
        ("cache.hotkeys", -1),
        ("lock.acquire", -4),
        ("lock.renew", 4),
        ("rate.take", -4),
    ] {
        assert_eq!(server.client().ok(format!("COMMAND INFO {name}")).items()[0].items()[1], arity, "{name}");
    }
}

/// For any other, the server would call the module from its I/O threads.
#[test]
fn keys_are_declared_only_by_their_position() {
    let server = Server::start();
    let mut client = server.client();
    for name in names(&mut client) {
        let flags = texts(&client.ok(format!("COMMAND INFO {name}")).items()[0].items()[2]);
        assert!(!flags.contains(&"movablekeys".into()), "{name}");
    }
    for (command, keys) in
        [("CACHE.GETOREXPIRE k FILTER f item", &["k"][..]), ("CACHE.MARKSTALE a b c", &["a", "b", "c"])]
    {
        assert_eq!(texts(&client.ok(format!("COMMAND GETKEYS {command}"))), keys, "{command}");
    }
}
