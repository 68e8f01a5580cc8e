//! What the README calls "your own database code".

use std::collections::BTreeMap;
use std::sync::Arc;

use cachewall_client::LoadError;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::task::yield_now;

type Result<T> = std::result::Result<T, LoadError>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Product {
    pub brand: String,
    pub stock: u32,
}

pub fn product(stock: u32) -> Option<Product> {
    Some(Product { brand: "acme".to_owned(), stock })
}

#[derive(Clone)]
pub struct Pool {
    stocks: Arc<Mutex<BTreeMap<u64, u32>>>,
    pub fences: Arc<Mutex<Vec<(u64, u64)>>>,
}

pub struct Transaction {
    pool: Pool,
    snapshot: BTreeMap<u64, u32>,
}

impl Pool {
    /// Products 7 and 9, with 70 and 90 in stock.
    pub fn new() -> Self {
        Self { stocks: Arc::new(Mutex::new([(7, 70), (9, 90)].into())), fences: Arc::default() }
    }

    pub async fn begin(&self) -> Result<Transaction> {
        Ok(Transaction { pool: self.clone(), snapshot: self.stocks.lock().clone() })
    }
}

impl Transaction {
    pub async fn stock(&self, id: u64) -> Result<u32> {
        Ok(self.snapshot[&id])
    }

    pub async fn set_stock(&mut self, id: u64, stock: u32) -> Result<()> {
        self.snapshot.insert(id, stock);
        Ok(())
    }

    pub async fn insert_product(&mut self) -> Result<u64> {
        let id = self.snapshot.keys().max().map_or(1, |last| last + 1);
        self.set_stock(id, 0).await.map(|()| id)
    }

    /// Loses the updates of any transaction that ran beside it.
    pub async fn commit(self) -> Result<()> {
        yield_now().await;
        *self.pool.stocks.lock() = self.snapshot;
        Ok(())
    }
}

pub async fn select_product(pool: Pool, id: u64) -> Result<Option<Product>> {
    Ok(pool.stocks.lock().get(&id).copied().and_then(product))
}

pub async fn select_products(pool: Pool, keys: Vec<&str>) -> Result<Vec<(&str, Option<Product>)>> {
    let stocks = pool.stocks.lock();
    let stock = |key: &str| stocks.get(&key.strip_prefix("product:")?.parse().ok()?).copied();
    Ok(keys.into_iter().filter_map(|key| Some((key, product(stock(key)?)))).collect())
}

pub async fn select_ids(pool: &Pool, after: u64) -> Result<Vec<String>> {
    Ok(pool.stocks.lock().range(after + 1..).map(|(id, _)| id.to_string()).collect())
}

pub async fn write_invoice(pool: &Pool, id: u64, fence: u64) -> Result<()> {
    pool.fences.lock().push((id, fence));
    Ok(())
}
