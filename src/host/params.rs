//! The declaration of a command's arguments. Arity, key positions, `COMMAND DOCS` and
//! the reference page all follow from it.

/// What a command does with a key, which decides the ACL permissions that it takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    /// Changes the key and tells of its content.
    ReadWrite,
    /// Changes the key and tells nothing of its content.
    Write,
}

#[derive(Clone, Copy, Debug)]
pub enum Shape {
    /// Only for a command's first parameter. Any other way to name keys has the server ask the module for them,
    /// which it does from its I/O threads and crashes. See `Ctx::check_second_key`.
    Key(Access),
    Bytes,
    Integer,
    Number,
    /// The token alone.
    Flag,
    Block(&'static [Param]),
    OneOf(&'static [Param]),
}

#[derive(Clone, Copy, Debug)]
pub struct Param {
    pub name: &'static str,
    pub shape: Shape,
    /// The keyword that comes first, in upper case.
    pub token: Option<&'static str>,
    pub is_optional: bool,
    pub repeats: bool,
}

impl Param {
    const fn new(name: &'static str, shape: Shape) -> Self {
        Self { name, shape, token: None, is_optional: false, repeats: false }
    }

    pub const fn key(name: &'static str, access: Access) -> Self {
        Self::new(name, Shape::Key(access))
    }

    pub const fn bytes(name: &'static str) -> Self {
        Self::new(name, Shape::Bytes)
    }

    pub const fn integer(name: &'static str) -> Self {
        Self::new(name, Shape::Integer)
    }

    pub const fn number(name: &'static str) -> Self {
        Self::new(name, Shape::Number)
    }

    pub const fn flag(token: &'static str) -> Self {
        Self::new(token, Shape::Flag).after(token)
    }

    pub const fn block(name: &'static str, parts: &'static [Self]) -> Self {
        Self::new(name, Shape::Block(parts))
    }

    pub const fn one_of(name: &'static str, choices: &'static [Self]) -> Self {
        Self::new(name, Shape::OneOf(choices))
    }

    pub const fn after(self, token: &'static str) -> Self {
        Self { token: Some(token), ..self }
    }

    pub const fn optional(self) -> Self {
        Self { is_optional: true, ..self }
    }

    /// An optional argument that is introduced by `token`.
    pub const fn option(self, token: &'static str) -> Self {
        self.after(token).optional()
    }

    pub const fn repeated(self) -> Self {
        Self { repeats: true, ..self }
    }

    pub fn parts(&self) -> &'static [Self] {
        match self.shape {
            Shape::Block(parts) | Shape::OneOf(parts) => parts,
            _ => &[],
        }
    }

    /// The fewest words that this takes when it is given, with its token.
    pub(super) fn width(&self) -> usize {
        usize::from(self.token.is_some())
            + match self.shape {
                Shape::Flag => 0,
                Shape::Block(parts) => fewest_words(parts),
                Shape::OneOf(choices) => choices.iter().map(Self::width).min().unwrap_or(0),
                _ => 1,
            }
    }

    pub(super) fn has_fixed_width(&self) -> bool {
        let alike = |choice: &Self| choice.width() == self.parts()[0].width();
        let choices_agree = !matches!(self.shape, Shape::OneOf(_)) || self.parts().iter().all(alike);
        !self.is_optional && !self.repeats && choices_agree && self.parts().iter().all(Self::has_fixed_width)
    }

    pub(super) fn key_access(&self) -> Option<Access> {
        if let Shape::Key(access) = self.shape { Some(access) } else { None }
    }
}

pub(super) fn fewest_words(params: &[Param]) -> usize {
    params.iter().filter(|param| !param.is_optional).map(Param::width).sum()
}
