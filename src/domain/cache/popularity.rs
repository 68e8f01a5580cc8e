//! The LFU frequency that a pending miss has earned, while its key has the highest there is.

/// What the server gives a new key, and its default `lfu-log-factor`.
const NEW_KEY: u8 = 5;
const LOG_FACTOR: u32 = 10;

/// A counter this high was raised for an earlier miss, whose record a restart has lost.
const SURELY_RAISED: u8 = 200;

#[derive(Clone, Copy, Debug)]
pub struct Popularity {
    counter: u8,
    /// Toward the next step of the counter.
    reads: u32,
}

impl Popularity {
    /// `counter` is the server's, if the key exists and the policy is LFU.
    pub fn new(counter: Option<u8>) -> Self {
        Self { counter: counter.filter(|counter| *counter < SURELY_RAISED).unwrap_or(NEW_KEY), reads: 0 }
    }

    /// Raises the counter after as many reads as the server's takes on average.
    pub fn count_read(&mut self) {
        self.reads += 1;
        if self.reads > u32::from(self.counter.saturating_sub(NEW_KEY)) * LOG_FACTOR {
            *self = Self { counter: self.counter.saturating_add(1), reads: 0 };
        }
    }

    /// Never 0.
    pub fn to_word(self) -> u64 {
        u64::from(self.reads) << 16 | 1 << 8 | u64::from(self.counter)
    }

    pub fn from_word(word: u64) -> Option<Self> {
        (word != 0).then_some(Self { counter: word as u8, reads: (word >> 16) as u32 })
    }

    pub fn counter(self) -> u8 {
        self.counter
    }
}
