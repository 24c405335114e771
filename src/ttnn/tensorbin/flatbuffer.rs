//! Plain structs as FlatBuffers tables. Every read goes through the library's verifier, so none needs `unsafe`.

use flatbuffers::{FlatBufferBuilder, InvalidFlatbuffer, UnionWIPOffset, Verifier, VerifierOptions, WIPOffset};

pub type Verified<T> = Result<T, InvalidFlatbuffer>;

/// What a table holds for one field.
pub enum Slot {
    Absent,
    U8(u8),
    U16(u16),
    U32(u32),
    Offset(WIPOffset<UnionWIPOffset>),
}

pub trait Field: Sized {
    /// The value of a field that a table leaves out. `None` if it is required.
    const ABSENT: Option<Self> = None;

    fn read(verifier: &mut Verifier, buffer: &[u8], at: usize) -> Verified<Self>;

    /// Writes whatever lies outside the table.
    fn write(&self, builder: &mut FlatBufferBuilder) -> Slot;
}

pub fn decode<T: Field>(buffer: &[u8]) -> Verified<T> {
    // Offsets may share their targets, so a small buffer could otherwise unfold into gigabytes.
    let limits = VerifierOptions { max_apparent_size: buffer.len().saturating_mul(16), ..VerifierOptions::default() };
    T::read(&mut Verifier::new(&limits, buffer), buffer, 0)
}

pub fn encode(root: &impl Field) -> Vec<u8> {
    let mut builder = FlatBufferBuilder::new();
    let root = offset_of(root, &mut builder);
    builder.finish_minimal(root);
    builder.finished_data().to_vec()
}

fn offset_of(table: &impl Field, builder: &mut FlatBufferBuilder) -> WIPOffset<UnionWIPOffset> {
    let Slot::Offset(offset) = table.write(builder) else { unreachable!("a table is written as an offset") };
    offset
}

/// Where the offset at `at` points.
pub fn follow(verifier: &mut Verifier, at: usize) -> Verified<usize> {
    Ok(at.saturating_add(verifier.get_uoffset(at)? as usize))
}

pub fn read_u64(verifier: &mut Verifier, buffer: &[u8], at: usize) -> Verified<u64> {
    verifier.in_buffer::<u64>(at)?;
    Ok(u64::from_le_bytes(std::array::from_fn(|index| buffer[at + index])))
}

macro_rules! scalar {
    ($($kind:ty => $slot:ident),*) => {$(
        impl Field for $kind {
            const ABSENT: Option<Self> = Some(0);

            fn read(verifier: &mut Verifier, buffer: &[u8], at: usize) -> Verified<Self> {
                verifier.in_buffer::<Self>(at)?;
                Ok(Self::from_le_bytes(std::array::from_fn(|index| buffer[at + index])))
            }

            fn write(&self, _: &mut FlatBufferBuilder) -> Slot {
                Slot::$slot(*self)
            }
        }
    )*};
}
scalar!(u8 => U8, u16 => U16, u32 => U32);

impl<T: Field> Field for Option<T> {
    const ABSENT: Option<Self> = Some(None);

    fn read(verifier: &mut Verifier, buffer: &[u8], at: usize) -> Verified<Self> {
        T::read(verifier, buffer, at).map(Some)
    }

    fn write(&self, builder: &mut FlatBufferBuilder) -> Slot {
        self.as_ref().map_or(Slot::Absent, |value| value.write(builder))
    }
}

/// A vector's entries are `u32`s or offsets of tables, so each takes four bytes.
pub trait Entry: Field {
    fn write_all(entries: &[Self], builder: &mut FlatBufferBuilder) -> WIPOffset<UnionWIPOffset> {
        let offsets: Vec<_> = entries.iter().map(|entry| offset_of(entry, builder)).collect();
        builder.create_vector(&offsets).as_union_value()
    }
}

impl Entry for u32 {
    fn write_all(entries: &[Self], builder: &mut FlatBufferBuilder) -> WIPOffset<UnionWIPOffset> {
        builder.create_vector(entries).as_union_value()
    }
}

impl<T: Entry> Field for Vec<T> {
    fn read(verifier: &mut Verifier, buffer: &[u8], at: usize) -> Verified<Self> {
        let start = follow(verifier, at)?;
        let count = verifier.get_uoffset(start)? as usize;
        (1..=count).map(|place| T::read(verifier, buffer, start + 4 * place)).collect()
    }

    fn write(&self, builder: &mut FlatBufferBuilder) -> Slot {
        Slot::Offset(T::write_all(self, builder))
    }
}

pub fn write_table<const N: usize>(builder: &mut FlatBufferBuilder, slots: [(u16, Slot); N]) -> Slot {
    let start = builder.start_table();
    for (index, slot) in slots {
        let place = flatbuffers::field_index_to_field_offset(index);
        match slot {
            Slot::Absent => {}
            Slot::U8(value) => builder.push_slot(place, value, 0),
            Slot::U16(value) => builder.push_slot(place, value, 0),
            Slot::U32(value) => builder.push_slot(place, value, 0),
            Slot::Offset(offset) => builder.push_slot_always(place, offset),
        }
    }
    Slot::Offset(builder.end_table(start).as_union_value())
}

/// Declares structs whose fields each have their index in a table.
macro_rules! tables {
    ($($(#[$doc:meta])* $table:ident { $($(#[$note:meta])* $index:literal $name:ident: $kind:ty),* $(,)? })*) => {$(
        $(#[$doc])*
        #[derive(Default)]
        pub struct $table {
            $($(#[$note])* pub $name: $kind),*
        }

        impl Entry for $table {}

        impl Field for $table {
            fn read(verifier: &mut Verifier, buffer: &[u8], at: usize) -> Verified<Self> {
                let start = follow(verifier, at)?;
                let mut table = verifier.visit_table(start)?;
                $(let $name = match (table.deref(flatbuffers::field_index_to_field_offset($index))?, <$kind>::ABSENT) {
                    (Some(at), _) => Field::read(table.verifier(), buffer, at)?,
                    (None, Some(default)) => default,
                    (None, None) => return flatbuffers::InvalidFlatbuffer::new_missing_required(stringify!($name)),
                };)*
                table.finish();
                Ok(Self { $($name),* })
            }

            fn write(&self, builder: &mut FlatBufferBuilder) -> Slot {
                let slots = [$(($index, self.$name.write(builder))),*];
                write_table(builder, slots)
            }
        }
    )*};
}
pub(super) use tables;
