//! Many commands in one round trip.

use std::sync::Arc;

use futures_util::future::join_all;
use redis::{Cmd, Pipeline, Value};

use super::node::Node;
use super::request::{Answer, Delivery, Request};
use super::router::Router;
use crate::error::{Error, Result};

/// The commands for one node, with their keys and their places among all commands.
struct Batch<'a> {
    node: &'a Arc<Node>,
    keys: Vec<(usize, &'a [u8])>,
    pipeline: Pipeline,
}

impl Router {
    /// Sends repeatable commands in one pipeline to each node, and returns their outcomes in order. `take` gets each
    /// answer as it arrives, so that a lease has an owner even if the caller is cancelled before the last one.
    pub async fn send_all<T>(
        &self,
        commands: Vec<(&[u8], Cmd)>,
        take: impl Fn(&[u8], Answer) -> Result<T>,
    ) -> Vec<Result<T>> {
        let layout = self.layout();
        let mut outcomes = Vec::with_capacity(commands.len());
        let mut batches: Vec<Batch> = Vec::new();
        for (index, (key, command)) in commands.into_iter().enumerate() {
            let Some(node) = layout.owner(key) else {
                outcomes.push((index, Err(Error::no_primary())));
                continue;
            };
            let batch = match batches.iter().position(|batch| Arc::ptr_eq(batch.node, node)) {
                Some(known) => &mut batches[known],
                None => batches.push_mut(Batch { node, keys: Vec::new(), pipeline: Pipeline::new() }),
            };
            batch.keys.push((index, key));
            batch.pipeline.add_command(command);
        }
        let sent = join_all(batches.into_iter().map(|batch| self.send_batch(batch, &take))).await;
        outcomes.extend(sent.into_iter().flatten());
        outcomes.sort_by_key(|&(index, _)| index);
        outcomes.into_iter().map(|(_, outcome)| outcome).collect()
    }

    async fn send_batch<T>(
        &self,
        Batch { node, keys, pipeline }: Batch<'_>,
        take: &impl Fn(&[u8], Answer) -> Result<T>,
    ) -> Vec<(usize, Result<T>)> {
        let request = Arc::new(Request::Pipeline(pipeline));
        let first_key = keys.first().map(|&(_, key)| key);
        let Answer { value, link, was_resent } =
            match node.send(first_key, &request, &Delivery::Repeatable).await {
                Ok(answer) => answer,
                Err(error) => return keys.into_iter().map(|(index, _)| (index, Err(copy(&error)))).collect(),
            };
        let (mut outcomes, mut refused) = (Vec::with_capacity(keys.len()), Vec::new());
        let values = value.into_sequence().unwrap_or_default();
        for (((index, key), command), value) in keys.into_iter().zip(request.commands()).zip(values) {
            let answer = Answer { value, link: link.clone(), was_resent };
            if matches!(answer.value, Value::ServerError(_)) {
                refused.push(async move {
                    let answer = self.follow(node.info(), key, command, &Delivery::Repeatable, answer).await;
                    (index, answer.and_then(|answer| take(key, answer)))
                });
            } else {
                outcomes.push((index, take(key, answer)));
            }
        }
        outcomes.extend(join_all(refused).await);
        outcomes
    }
}

/// For each command of a pipeline that failed as a whole.
fn copy(error: &Error) -> Error {
    match error {
        Error::Redis(error) | Error::NoModule(error) => error.clone().into(),
        other => Error::Invalid(other.to_string()),
    }
}
