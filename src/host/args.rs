//! The one argument parser. Each error names the argument and says what is allowed.

use std::ops::RangeInclusive;

use super::params::{Param, find_option};
use super::{Error, Result, Str};
use crate::domain::time::Millis;

/// The words of a call that are still unread. They are the server's strings except in tests.
pub struct Args<'a, W: ?Sized = Str> {
    words: &'a [&'a W],
    params: &'static [Param],
    /// The option being read, to name in errors.
    option: Option<&'static str>,
    /// One bit for each of the command's options.
    seen: u64,
}

impl<'a, W: AsRef<[u8]> + ?Sized> Args<'a, W> {
    /// `words` are those after the command's name.
    pub fn new(words: &'a [&'a W], params: &'static [Param]) -> Self {
        Self { words, params, option: None, seen: 0 }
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

    /// The next option's token, as the command declared it. Its values are then read by the caller.
    #[inline]
    pub fn option(&mut self) -> Result<Option<&'static str>> {
        if self.words.is_empty() { Ok(None) } else { self.read_option().map(Some) }
    }

    fn read_option(&mut self) -> Result<&'static str> {
        let word = self.bytes("option")?;
        let mut index = 0;
        let found = find_option(self.params, false, &mut |token| {
            index += 1;
            token.as_bytes().eq_ignore_ascii_case(word)
        });
        let token = found.and_then(|param| param.token).ok_or_else(|| self.unknown(word))?;
        if self.seen & (1 << index) != 0 {
            return Err(Error::new(format!("{token} is given twice; each option is allowed once")));
        }
        (self.seen, self.option) = (self.seen | 1 << index, Some(token));
        Ok(token)
    }

    fn span(&mut self, name: &str, shortest: u64, or_forever: bool) -> Result<Millis> {
        let word = self.bytes(name)?;
        if or_forever && word.eq_ignore_ascii_case(b"FOREVER") {
            return Ok(Millis::FOREVER);
        }
        parse(word, &(shortest..=Millis::LONGEST.0)).map(Millis).ok_or_else(|| {
            let (longest, or) = (Millis::LONGEST.0, if or_forever { ", or FOREVER" } else { "" });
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

    #[cold]
    fn unknown(&self, word: &[u8]) -> Error {
        let mut allowed = Vec::new();
        find_option(self.params, false, &mut |token| {
            allowed.push(token);
            false
        });
        Error::unknown_option(word, &allowed.join(", "))
    }
}

fn parse(word: &[u8], allowed: &RangeInclusive<u64>) -> Option<u64> {
    let (number, used) = atoi::FromRadix10Checked::from_radix_10_checked(word);
    number.filter(|number| used == word.len() && used > 0 && allowed.contains(number))
}

#[cfg(test)]
mod tests {
    use super::*;

    const PARAMS: &[Param] = &[
        Param::one_of("stale", &[Param::integer("ms"), Param::flag("FOREVER")]).option("STALE"),
        Param::one_of("mode", &[Param::flag("READ"), Param::flag("WRITE")]).optional(),
    ];

    fn options(words: &[&str]) -> Result<Vec<&'static str>> {
        let mut args = Args::new(words, PARAMS);
        std::iter::from_fn(|| args.option().transpose()).collect()
    }

    #[test]
    fn options_come_in_any_order_and_case_but_only_once() {
        assert_eq!(options(&["write", "Stale"]), Ok(vec!["WRITE", "STALE"]));
        let twice = Error::new("READ is given twice; each option is allowed once");
        assert_eq!(options(&["READ", "read"]), Err(twice));
    }

    #[test]
    fn an_options_value_is_no_option() {
        let unknown = Error::new("unknown option 'FOREVER'; allowed: STALE, READ, WRITE");
        assert_eq!(options(&["FOREVER"]), Err(unknown));
    }

    #[test]
    fn an_integer_is_digits_alone_and_within_its_range() {
        assert_eq!(parse(b"18446744073709551615", &(0..=u64::MAX)), Some(u64::MAX));
        for word in ["", "+1", "-0", " 1", "1 ", "1.0", "1e1", "0x1", "1\0", "11", "18446744073709551617"] {
            assert_eq!(parse(word.as_bytes(), &(0..=10)), None, "{word:?}");
        }
    }
}
