//! Reads a layout's text, and names the character at fault.

use crate::error::{Error, Result, error};

#[derive(Clone, Copy)]
pub struct Scanner<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, at: 0 }
    }

    pub fn peek(&self) -> Option<char> {
        self.text[self.at..].chars().next()
    }

    pub fn take_if(&mut self, accepts: impl FnOnce(&char) -> bool) -> Option<char> {
        self.peek().filter(accepts).inspect(|taken| self.at += taken.len_utf8())
    }

    pub fn skips(&mut self, wanted: char) -> bool {
        self.take_if(|&next| next == wanted).is_some()
    }

    pub fn expect(&mut self, wanted: char) -> Result<()> {
        if self.skips(wanted) { Ok(()) } else { Err(self.fault(&format!("stands where {wanted:?} is due"))) }
    }

    /// A decimal number of at least `least`.
    pub fn number(&mut self, least: i32) -> Result<i32> {
        let start = *self;
        while self.take_if(char::is_ascii_digit).is_some() {}
        let number = self.text[start.at..self.at].parse().ok().filter(|&number| number >= least);
        number.ok_or_else(|| start.fault(&format!("stands where a number from {least} to {} is due", i32::MAX)))
    }

    /// `complaint` is a sentence about the next character, without its subject.
    pub fn fault(&self, complaint: &str) -> Error {
        match self.peek() {
            Some(next) => error!(InvalidArgument, "{next:?} at character {} {complaint}", self.at + 1),
            None => error!(InvalidArgument, "the end {complaint}"),
        }
    }
}
