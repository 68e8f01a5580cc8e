//! The argument parser, on every command's declaration. Its errors are one short line of ASCII, and it reads
//! numbers as the standard library does.
#![no_main]

use arbitrary::Arbitrary;
use cachewall::host::{Args, Error, Param, Shape};

#[derive(Arbitrary, Debug)]
enum Word<'a> {
    /// One of the command's own, by its index.
    Token(u8),
    Number(u64),
    Bytes(&'a [u8]),
}

libfuzzer_sys::fuzz_target!(|input: (u8, Vec<Word>)| {
    let commands: Vec<_> = cachewall::MODULE.commands().collect();
    let params = commands[usize::from(input.0) % commands.len()].params;
    let tokens: Vec<_> = flattened(params).iter().filter_map(|param| param.token).chain(["?"]).collect();
    let spelled = |word: &Word| match word {
        Word::Token(index) => tokens[usize::from(*index) % tokens.len()].to_lowercase().into_bytes(),
        Word::Number(number) => number.to_string().into_bytes(),
        Word::Bytes(bytes) => bytes.to_vec(),
    };
    let owned: Vec<_> = input.1.iter().map(spelled).collect();
    let words: Vec<_> = owned.iter().collect();

    if let Err(error) = parse(Args::new(&words), params) {
        let text = error.to_string();
        assert!(text.len() < 1_000 && text.bytes().all(|byte| (b' '..=b'~').contains(&byte)), "{text:?}");
    }
    for word in words {
        let digits = word.iter().all(u8::is_ascii_digit).then(|| String::from_utf8_lossy(word));
        let parsed = Args::new(&[word]).integer("n", 0..=u64::MAX).ok();
        assert_eq!(parsed, digits.and_then(|digits| digits.parse().ok()));
    }
});

fn flattened(params: &'static [Param]) -> Vec<&'static Param> {
    params.iter().flat_map(|param| [vec![param], flattened(param.parts())].concat()).collect()
}

/// Reads a call as a handler does: what is required in its order, and then the options in any.
fn parse(mut args: Args<Vec<u8>>, params: &'static [Param]) -> Result<(), Error> {
    read_required(&mut args, params)?;
    let (tokens, options): (Vec<_>, Vec<_>) =
        flattened(params).into_iter().filter_map(|param| Some((param.token?, param))).unzip();
    while let Some(index) = args.option_among(tokens.iter().copied())? {
        read(&mut args, options[index])?;
    }
    Ok(())
}

fn read_required(args: &mut Args<Vec<u8>>, params: &[Param]) -> Result<(), Error> {
    params.iter().filter(|param| !param.is_optional).try_for_each(|param| read(args, param))
}

fn read(args: &mut Args<Vec<u8>>, param: &Param) -> Result<(), Error> {
    match param.shape {
        Shape::Flag => {}
        Shape::Integer if param.name == "count" => _ = args.counted("word", 0..=1_024)?,
        Shape::Key(_) | Shape::Bytes | Shape::Number => _ = args.bytes(param.name)?,
        Shape::Integer => _ = args.duration_or_none(param.name)?,
        Shape::OneOf(_) => _ = args.duration_or_forever(param.name, 1)?,
        Shape::Block(parts) => read_required(args, parts)?,
    }
    Ok(())
}
