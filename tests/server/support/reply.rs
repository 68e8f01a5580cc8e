//! Replies that keep their wire types, and compare with plain Rust values.

use redis::Value;

#[derive(Clone, PartialEq)]
pub enum Reply {
    Nil,
    Int(i64),
    Bool(bool),
    Double(f64),
    Simple(String),
    Bulk(Vec<u8>),
    Error(String),
    Array(Vec<Reply>),
    Map(Vec<(Reply, Reply)>),
    /// Its data, without its kind.
    Push(Vec<Reply>),
}

/// The reply of `CACHE.GETOREXPIRE` or `CACHE.GET`.
#[derive(Clone, Debug, PartialEq)]
pub struct Read {
    pub status: String,
    pub value: Option<Vec<u8>>,
    pub lease: Option<i64>,
    pub ms: i64,
}

impl Read {
    /// The status and the value, for comparing with literals.
    pub fn shown(&self) -> (&str, Option<&str>) {
        (&self.status, self.value.as_deref().map(|value| std::str::from_utf8(value).unwrap()))
    }

    #[track_caller]
    pub fn lease(&self) -> i64 {
        self.lease.unwrap_or_else(|| panic!("no lease in {self:?}"))
    }
}

impl Reply {
    #[track_caller]
    pub fn int(&self) -> i64 {
        let Self::Int(number) = self else { panic!("not an integer: {self:?}") };
        *number
    }

    #[track_caller]
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Bulk(bytes) => bytes,
            Self::Simple(text) => text.as_bytes(),
            _ => panic!("not a string: {self:?}"),
        }
    }

    #[track_caller]
    pub fn text(&self) -> String {
        String::from_utf8_lossy(self.bytes()).into_owned()
    }

    #[track_caller]
    pub fn items(&self) -> &[Self] {
        let (Self::Array(items) | Self::Push(items)) = self else { panic!("not an array: {self:?}") };
        items
    }

    #[track_caller]
    pub fn error(&self) -> &str {
        let Self::Error(text) = self else { panic!("not an error: {self:?}") };
        text
    }

    pub fn is_error(&self) -> bool {
        matches!(self, Self::Error(_))
    }

    /// A field of a map, or of the flat array that stands for one in RESP2.
    #[track_caller]
    pub fn field(&self, name: &str) -> &Self {
        let found = match self {
            Self::Map(pairs) => pairs.iter().find(|(key, _)| *key == name).map(|(_, value)| value),
            _ => self.items().chunks(2).find(|pair| pair[0] == name).map(|pair| &pair[1]),
        };
        found.unwrap_or_else(|| panic!("no {name} in {self:?}"))
    }

    #[track_caller]
    pub fn read(&self) -> Read {
        let [Self::Simple(status), value, lease, ms] = self.items() else { panic!("not a read: {self:?}") };
        Read {
            status: status.clone(),
            value: (*value != Self::Nil).then(|| value.bytes().to_vec()),
            lease: (*lease != Self::Nil).then(|| lease.int()),
            ms: ms.int(),
        }
    }
}

impl From<Value> for Reply {
    fn from(value: Value) -> Self {
        let all = |items: Vec<Value>| items.into_iter().map(Self::from).collect();
        match value {
            Value::Nil => Self::Nil,
            Value::Int(number) => Self::Int(number),
            Value::Boolean(truth) => Self::Bool(truth),
            Value::Double(number) => Self::Double(number),
            Value::Okay => Self::Simple("OK".into()),
            Value::SimpleString(text) => Self::Simple(text),
            Value::BulkString(bytes) => Self::Bulk(bytes),
            Value::VerbatimString { text, .. } => Self::Bulk(text.into_bytes()),
            Value::Array(items) | Value::Set(items) => Self::Array(all(items)),
            Value::Map(pairs) => {
                Self::Map(pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect())
            }
            Value::Push { data, .. } => Self::Push(all(data)),
            Value::ServerError(error) => {
                Self::Error([error.code()].into_iter().chain(error.details()).collect::<Vec<_>>().join(" "))
            }
            other => panic!("unexpected reply {other:?}"),
        }
    }
}

impl PartialEq<i64> for Reply {
    fn eq(&self, number: &i64) -> bool {
        *self == Self::Int(*number)
    }
}

/// A simple or a bulk string.
impl PartialEq<&str> for Reply {
    fn eq(&self, text: &&str) -> bool {
        matches!(self, Self::Simple(_) | Self::Bulk(_)) && self.bytes() == text.as_bytes()
    }
}

impl std::fmt::Debug for Reply {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Nil => write!(out, "nil"),
            Self::Int(number) => write!(out, "{number}"),
            Self::Bool(truth) => write!(out, "{truth}"),
            Self::Double(number) => write!(out, "{number:?}"),
            Self::Simple(text) => write!(out, "+{text}"),
            Self::Bulk(bytes) => write!(out, "\"{}\"", bytes[..bytes.len().min(200)].escape_ascii()),
            Self::Error(text) => write!(out, "-{text}"),
            Self::Array(items) | Self::Push(items) => items.fmt(out),
            Self::Map(pairs) => {
                out.debug_map().entries(pairs.iter().map(|(key, value)| (key, value))).finish()
            }
        }
    }
}
