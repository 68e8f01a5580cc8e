//! The rules of the product: no server, no clock and no `unsafe`.
