//! Any GGUF file is refused as damaged or unsupported, or opens to tensors that can be read and to arrays that are JSON.

use super::calls::MAX_ELEMENTS;
use super::input::Input;
use crate::checkpoint::parse_gguf;
use crate::convert::{self, Destination, Options};
use crate::dtype::DType;
use crate::error::Error;
use crate::layout::Desc;
use crate::tensor::Tensor;

/// An input is a file if it starts as one. Otherwise it edits a valid one.
pub fn check(data: &[u8]) {
    let (bytes, is_valid) =
        if data.starts_with(b"GGUF") { (data.to_vec(), false) } else { edited(&mut Input::new(data)) };
    let file = Tensor::from_bytes(Desc::row_major(DType::UINT8, &[bytes.len() as i64]).unwrap(), &bytes).unwrap();
    let contents = match parse_gguf(&file) {
        Ok(contents) => contents,
        Err(error) => {
            return assert!(!is_valid && matches!(error, Error::BadFile(_) | Error::Unsupported(_)), "{error:?}");
        }
    };
    assert!(contents.tensors.values().map(|tensor| tensor.byte_size()).sum::<usize>() <= bytes.len());
    // An empty tensor may have extents that no float32 tensor can.
    for tensor in contents.tensors.values().filter(|tensor| (1..=MAX_ELEMENTS).contains(&tensor.desc().count())) {
        let values = convert::convert(tensor, &Options::default(), Destination::Fresh).unwrap();
        assert_eq!(values.desc().shape(), tensor.desc().shape());
    }
    if is_valid {
        assert_eq!((contents.tensors.len(), &*contents.metadata["lists"]), (3, r#"[["a\"", ""], [-2]]"#));
    }
}

/// Also says whether the file is still as it was made.
fn edited(input: &mut Input) -> (Vec<u8>, bool) {
    let alignment = input.pick(&[32, 1, 8, 24, 64]);
    let mut header = Header::default();
    header.numbers(4, &[u32::from_le_bytes(*b"GGUF").into(), input.pick(&[3, 2])]).numbers(8, &[3, 2]);
    header.string("general.alignment").numbers(4, &[4, alignment as i64]);
    header.string("lists").numbers(4, &[9, 9]).numbers(8, &[2]);
    header.numbers(4, &[8]).numbers(8, &[2]).string("a\"").string("");
    header.numbers(4, &[3]).numbers(8, &[1]).numbers(2, &[-2]);
    let mut end = 0usize;
    for name in ["a", "b", "c"] {
        let (kind, rows) = (input.pick(&[0, 1, 2, 8, 12, 14, 16, 24, 30, 39]), input.pick(&[1, 2, 0]));
        header.string(name).numbers(4, &[2]).numbers(8, &[256, rows]).numbers(4, &[kind]).numbers(8, &[end as i64]);
        let size = Desc::row_major(DType::of_ggml(kind as u32).unwrap(), &[rows, 256]).unwrap().byte_size();
        end = (end + size).next_multiple_of(alignment);
    }
    let (Header { bytes: mut file, fields }, edits) = (header, input.below(4));
    file.resize(file.len().next_multiple_of(alignment), 0);
    file.extend(input.contents(end));
    for _ in 0..edits {
        let (field, value) = (input.pick(&fields), input.number(&[0, 1, 2, 3, 8, 9, 12, 32, 41, 255, -1]));
        file[field.clone()].copy_from_slice(&value.to_le_bytes()[..field.len()]);
    }
    let is_cut = input.rarely();
    if is_cut {
        file.truncate(input.below(file.len()));
    }
    (file, edits == 0 && !is_cut)
}

#[derive(Default)]
pub(super) struct Header {
    pub bytes: Vec<u8>,
    /// Where its numbers are.
    fields: Vec<std::ops::Range<usize>>,
}

impl Header {
    pub fn numbers(&mut self, size: usize, values: &[i64]) -> &mut Self {
        for value in values {
            self.fields.push(self.bytes.len()..self.bytes.len() + size);
            self.bytes.extend(&value.to_le_bytes()[..size]);
        }
        self
    }

    pub fn string(&mut self, text: &str) -> &mut Self {
        self.numbers(8, &[text.len() as i64]).bytes.extend(text.as_bytes());
        self
    }
}
