//! The one argument parser. Each error names the argument and says what is allowed.

use std::ops::RangeInclusive;

use super::{Error, Result, Str};
use crate::domain::limits;
use crate::domain::time::Millis;

/// A command's options, as `options!` declares them.
pub trait Options: Copy + 'static {
    const ALL: &[Self];

    fn word(self) -> &'static str;
}

/// Declares a command's options as an enum, so that its handler must deal with each.
#[macro_export]
macro_rules! options {
    ($name:ident { $($option:ident = $token:literal),+ $(,)? }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        enum $name {
            $($option),+
        }

        impl $crate::host::Options for $name {
            const ALL: &[Self] = &[$(Self::$option),+];

            fn word(self) -> &'static str {
                self.token()
            }
        }

        impl $name {
            const fn token(self) -> &'static str {
                [$($token),+][self as usize]
            }
        }
    };
}

/// The words of a call that are still unread. They are the server's strings except in tests.
pub struct Args<'a, W: ?Sized = Str> {
    words: &'a [&'a W],
    /// The option being read, to name in errors.
    option: Option<&'static str>,
    /// One bit for each of the command's options.
    seen: u64,
}

impl<'a, W: AsRef<[u8]> + ?Sized> Args<'a, W> {
    /// `words` are those after the command's name.
    pub fn new(words: &'a [&'a W]) -> Self {
        Self { words, option: None, seen: 0 }
    }

    /// Takes all the words that are left.
    pub fn rest(&mut self) -> &'a [&'a W] {
        std::mem::take(&mut self.words)
    }

    #[inline]
    pub fn word(&mut self, name: &str) -> Result<&'a W> {
        let (word, rest) = self.words.split_first().ok_or_else(|| self.refuse(name, "is missing"))?;
        self.words = rest;
        Ok(word)
    }

    #[inline]
    pub fn bytes(&mut self, name: &str) -> Result<&'a [u8]> {
        self.word(name).map(W::as_ref)
    }

    pub fn integer(&mut self, name: &str, allowed: RangeInclusive<u64>) -> Result<u64> {
        parse(self.bytes(name)?, &allowed).ok_or_else(|| {
            self.refuse(name, &format!("must be an integer from {} to {}", allowed.start(), allowed.end()))
        })
    }

    pub fn duration(&mut self, name: &str) -> Result<Millis> {
        self.span(name, 1, false)
    }

    pub fn duration_or_none(&mut self, name: &str) -> Result<Millis> {
        self.span(name, 0, false)
    }

    /// A duration of at least `shortest` ms, or the word FOREVER.
    pub fn duration_or_forever(&mut self, name: &str, shortest: u64) -> Result<Millis> {
        self.span(name, shortest, true)
    }

    /// A count, and that many words.
    pub fn counted(&mut self, name: &str, allowed: RangeInclusive<u64>) -> Result<&'a [&'a W]> {
        let count = self.integer("count", allowed)? as usize;
        let missing = || format!("is missing: count is {count}, and {} follow", self.words.len());
        let (list, rest) = self.words.split_at_checked(count).ok_or_else(|| self.refuse(name, &missing()))?;
        self.words = rest;
        Ok(list)
    }

    /// The next option. Its values are then read by the caller.
    #[inline]
    pub fn option<O: Options>(&mut self) -> Result<Option<O>> {
        self.option_of(O::ALL)
    }

    /// For commands that share their options in part.
    #[inline]
    pub fn option_of<O: Options>(&mut self, allowed: &[O]) -> Result<Option<O>> {
        Ok(self.option_among(allowed.iter().map(|option| option.word()))?.map(|index| allowed[index]))
    }

    #[inline]
    pub fn option_among(
        &mut self,
        tokens: impl Iterator<Item = &'static str> + Clone,
    ) -> Result<Option<usize>> {
        let Some(word) = self.words.split_off_first().map(|word| word.as_ref()) else { return Ok(None) };
        let found = tokens.clone().enumerate().find(|(_, token)| token.as_bytes().eq_ignore_ascii_case(word));
        let (index, token) =
            found.ok_or_else(|| Error::unknown_option(word, &Vec::from_iter(tokens).join(", ")))?;
        if self.seen & (1 << index) != 0 {
            return Err(Error::new(format!("{token} is given twice; each option is allowed once")));
        }
        (self.seen, self.option) = (self.seen | 1 << index, Some(token));
        Ok(Some(index))
    }

    fn span(&mut self, name: &str, shortest: u64, or_forever: bool) -> Result<Millis> {
        let word = self.bytes(name)?;
        if or_forever && word.eq_ignore_ascii_case(b"FOREVER") {
            return Ok(Millis::FOREVER);
        }
        let longest = *limits::DURATION.end();
        parse(word, &(shortest..=longest)).map(Millis).ok_or_else(|| {
            let or = if or_forever { ", or FOREVER" } else { "" };
            self.refuse(
                name,
                &format!("must be whole milliseconds from {shortest} to {longest} (100 years){or}"),
            )
        })
    }

    #[cold]
    fn refuse(&self, name: &str, problem: &str) -> Error {
        match self.option {
            Some(option) => Error::new(format!("{option} {name} {problem}")),
            None => Error::new(format!("{name} {problem}")),
        }
    }
}

fn parse(word: &[u8], allowed: &RangeInclusive<u64>) -> Option<u64> {
    let (number, used) = atoi::FromRadix10Checked::from_radix_10_checked(word);
    number.filter(|number| used == word.len() && used > 0 && allowed.contains(number))
}

#[cfg(test)]
mod tests {
    use super::*;

    options!(Choice { Stale = "STALE", Read = "READ", Write = "WRITE" });

    fn options(words: &[&str]) -> Result<Vec<&'static str>> {
        let mut args = Args::new(words);
        std::iter::from_fn(|| args.option().map(|option| option.map(Choice::token)).transpose()).collect()
    }

    #[test]
    fn options_come_in_any_order_and_case_but_only_once() {
        assert_eq!(options(&["write", "Stale"]), Ok(vec!["WRITE", "STALE"]));
        let twice = Error::new("READ is given twice; each option is allowed once");
        assert_eq!(options(&["READ", "read"]), Err(twice));
        let unknown = Error::new("unknown option 'FOREVER'; allowed: STALE, READ, WRITE");
        assert_eq!(options(&["FOREVER"]), Err(unknown));
    }

    #[test]
    fn a_counted_list_takes_words_that_look_like_options() {
        let mut args = Args::new(&["2", "READ", "b", "3", "c"]);
        assert_eq!(args.counted("tag", 0..=5), Ok(&["READ", "b"][..]));
        assert_eq!(args.counted("tag", 0..=5), Err(Error::new("tag is missing: count is 3, and 1 follow")));
    }

    #[test]
    fn an_integer_is_digits_alone_and_within_its_range() {
        assert_eq!(parse(b"18446744073709551615", &(0..=u64::MAX)), Some(u64::MAX));
        for word in ["", "+1", "-0", " 1", "1 ", "1.0", "1e1", "0x1", "1\0", "11", "18446744073709551617"] {
            assert_eq!(parse(word.as_bytes(), &(0..=10)), None, "{word:?}");
        }
    }
}
