//! A page's loader, and the storing of what it gives.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::{Wanted, keys_of};
use crate::age::Age;
use crate::cache::Cache;
use crate::command::random_token;
use crate::error::Result;
use crate::read::ask::{Ask, Reply};
use crate::read::lease::Lease;
use crate::row::Encoded;
use crate::shared::Shared;

pub(super) type Leased = Vec<(Wanted, Lease)>;
/// One query. For each key it gives the row, or why that cannot be stored.
type Query = BoxFuture<'static, Result<Vec<Result<Encoded>>>>;
type Loader = dyn FnMut(&[Wanted]) -> Query + Send;

pub(super) struct Source {
    shared: Arc<Shared>,
    age: Age,
    load: Box<Loader>,
}

impl Source {
    pub fn new<C>(cache: &Cache<C>, load: impl FnMut(&[Wanted]) -> Query + Send + 'static) -> Self {
        Self { shared: cache.shared.clone(), age: cache.age, load: Box::new(load) }
    }

    pub fn query(&mut self, wanted: &[Wanted]) -> Query {
        (self.load)(wanted)
    }

    /// Loads the keys with one query, and ends their leases.
    pub async fn fill(&mut self, leased: Leased) -> Result<(Vec<Wanted>, Vec<Result<Encoded>>)> {
        let (wanted, leases): (Vec<_>, Vec<_>) = leased.into_iter().unzip();
        let rows = self.query(&wanted).await;
        let endings = leases.into_iter().enumerate().map(|(index, lease)| {
            let ending = lease.ending(rows.as_ref().and_then(|rows| rows[index].as_ref()), self.age);
            (lease, ending)
        });
        Lease::end_all(&self.shared, endings.collect()).await;
        Ok((wanted, rows?))
    }

    /// Reloads the keys that are `leased`, and those of the `due` ones that it gets leases for.
    pub fn reload_later(self, due: Vec<Wanted>, leased: Leased, is_nested: bool) {
        if due.is_empty() && leased.is_empty() {
            return;
        }
        let Some(place) = self.shared.place_for_refresh() else { return };
        self.shared.tasks.clone().spawn(async move {
            if let Err(error) = self.reload(due, leased, is_nested).await {
                log::warn!("could not refresh a page: {error:?}");
            }
            drop(place);
        });
    }

    async fn reload(mut self, due: Vec<Wanted>, mut leased: Leased, is_nested: bool) -> Result<()> {
        let token = random_token();
        let ask = Ask { batch: Some(&token), ..Ask::new(&self.shared, is_nested) };
        let replies = ask.send_all(&keys_of(&due)).await?;
        for (wanted, reply) in due.into_iter().zip(replies) {
            if let Reply::Load(lease) | Reply::Value(_, Some(lease)) = reply {
                leased.push((wanted, lease));
            }
        }
        if leased.is_empty() {
            return Ok(());
        }
        let (_, rows) = self.fill(leased).await?;
        rows.into_iter().try_for_each(|row| row.map(drop))
    }
}
