use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::LoadError;
use crate::error::{Error, Result};

/// Turns values of type `T` into bytes, and back.
pub trait Codec<T>: Clone + Send + Sync + 'static {
    /// The bytes to store.
    fn encode(&self, value: &T) -> Result<Vec<u8>, LoadError>;

    /// An error makes the stored value a miss.
    fn decode(&self, bytes: &[u8]) -> Result<T, LoadError>;
}

/// The default codec, whose entries the packages for other languages can read.
#[derive(Clone, Copy, Debug, Default)]
pub struct Json;

impl<T: Serialize + DeserializeOwned> Codec<T> for Json {
    fn encode(&self, value: &T) -> Result<Vec<u8>, LoadError> {
        Ok(serde_json::to_vec(value)?)
    }

    fn decode(&self, bytes: &[u8]) -> Result<T, LoadError> {
        Ok(serde_json::from_slice(bytes)?)
    }
}

/// Stores a `Vec<u8>` as it is.
#[derive(Clone, Copy, Debug, Default)]
pub struct Raw;

impl Codec<Vec<u8>> for Raw {
    fn encode(&self, value: &Vec<u8>) -> Result<Vec<u8>, LoadError> {
        Ok(value.clone())
    }

    fn decode(&self, bytes: &[u8]) -> Result<Vec<u8>, LoadError> {
        Ok(bytes.to_vec())
    }
}

/// The bytes, and the value as later readers will see it. Bytes that cannot be decoded must not be stored, since
/// each reader would purge and reload them.
pub(crate) fn round_trip<T>(codec: &impl Codec<T>, value: &T) -> Result<(Vec<u8>, T)> {
    let bytes = codec.encode(value).map_err(Error::Codec)?;
    let value = codec.decode(&bytes).map_err(Error::Codec)?;
    Ok((bytes, value))
}
