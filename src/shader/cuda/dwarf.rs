//! Reads the DWARF that `-G` leaves in PTX: version 2, one unit, spelt as `.b8`, `.b32` and `.b64` directives.

use std::collections::BTreeMap;

/// A debugging information entry, with the attributes that describe declarations.
#[derive(Debug, Default)]
pub(super) struct Entry {
    pub tag: u64,
    pub name: String,
    pub linkage_name: Option<String>,
    /// The offset of its type's entry.
    pub ty: Option<usize>,
    pub bytes: Option<u64>,
    pub encoding: Option<u64>,
    /// Of a member, within its struct.
    pub offset: Option<u64>,
    /// Of one axis of an array.
    pub length: Option<u64>,
    pub is_bit_field: bool,
    pub is_declaration: bool,
    pub children: Vec<usize>,
}

/// By offset.
pub(super) type Entries = BTreeMap<usize, Entry>;

/// A tag, whether it has children, and each attribute with its form.
type Abbreviation = (u64, bool, Vec<(u64, u64)>);

/// `None` if there is no such information, or it is damaged.
pub(super) fn read(ptx: &str) -> Option<Entries> {
    let abbreviations = abbreviations(&mut Bytes(&section(ptx, ".debug_abbrev")?))?;
    let info = section(ptx, ".debug_info")?;
    let mut bytes = Bytes(&info);
    let (_length, version, _table, address) = (
        bytes.fixed(4)?,
        bytes.fixed(2)?,
        bytes.fixed(4)?,
        bytes.fixed(1)?,
    );
    if !(2..=4).contains(&version) || address != 8 {
        return None;
    }
    let (mut entries, mut parents) = (Entries::new(), Vec::new());
    while !bytes.0.is_empty() {
        let offset = info.len() - bytes.0.len();
        let code = bytes.leb()?;
        if code == 0 {
            parents.pop();
            continue;
        }
        let (tag, has_children, attributes) = abbreviations.get(&code)?;
        let mut entry = Entry {
            tag: *tag,
            ..Entry::default()
        };
        for &(attribute, form) in attributes {
            entry.note(attribute, bytes.value(form)?);
        }
        if let Some(parent) = parents.last().and_then(|it| entries.get_mut(it)) {
            parent.children.push(offset);
        }
        entries.insert(offset, entry);
        parents.extend(has_children.then_some(offset));
    }
    Some(entries)
}

/// The bytes of a section. A label, which only a linker could resolve, counts as zero.
fn section(ptx: &str, name: &str) -> Option<Vec<u8>> {
    let mut sections = ptx.split(".section").skip(1);
    let body = sections.find_map(|it| {
        it.trim_start()
            .strip_prefix(name)?
            .trim_start()
            .strip_prefix('{')
    })?;
    let mut bytes = Vec::new();
    for line in body.split_once('}')?.0.lines() {
        let line = line.split("//").next()?.trim();
        let Some((bits, values)) = line
            .strip_prefix(".b")
            .and_then(|it| it.split_once([' ', '\t']))
        else {
            continue;
        };
        let width = bits.parse::<usize>().ok()? / 8;
        for value in values.split(',') {
            let value = value.trim().parse::<i128>().unwrap_or(0) as u64;
            bytes.extend(value.to_le_bytes().get(..width)?);
        }
    }
    Some(bytes)
}

fn abbreviations(bytes: &mut Bytes<'_>) -> Option<BTreeMap<u64, Abbreviation>> {
    /// It bounds the work for each byte of the entries, since some forms take none.
    const MAX_ATTRIBUTES: usize = 64;
    let mut table = BTreeMap::new();
    while let code @ 1.. = bytes.leb()? {
        let (tag, has_children, mut attributes) = (bytes.leb()?, bytes.fixed(1)? != 0, Vec::new());
        while let pair @ (1.., _) = (bytes.leb()?, bytes.leb()?) {
            attributes.push((attributes.len() < MAX_ATTRIBUTES).then_some(pair)?);
        }
        table.insert(code, (tag, has_children, attributes));
    }
    Some(table)
}

enum Value<'a> {
    Number(u64),
    Text(&'a [u8]),
    Block(&'a [u8]),
}

impl Entry {
    /// The numbers are the standard's `DW_AT_` and `DW_OP_` constants.
    fn note(&mut self, attribute: u64, value: Value<'_>) {
        const PLUS_CONSTANT: u8 = 0x23;
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        match (attribute, value) {
            (0x03, Value::Text(name)) => self.name = text(name),
            (0x6e | 0x2007, Value::Text(name)) => self.linkage_name = Some(text(name)),
            (0x0b, Value::Number(bytes)) => self.bytes = Some(bytes),
            (0x0d, _) => self.is_bit_field = true,
            (0x2f, Value::Number(last)) => self.length = last.checked_add(1),
            (0x37, Value::Number(count)) => self.length = Some(count),
            (0x38, Value::Number(offset)) => self.offset = Some(offset),
            (0x38, Value::Block([PLUS_CONSTANT, rest @ ..])) => self.offset = Bytes(rest).leb(),
            (0x3c, _) => self.is_declaration = true,
            (0x3e, Value::Number(encoding)) => self.encoding = Some(encoding),
            (0x49, Value::Number(offset)) => self.ty = offset.try_into().ok(),
            _ => {}
        }
    }
}

struct Bytes<'a>(&'a [u8]);

impl<'a> Bytes<'a> {
    fn take(&mut self, count: u64) -> Option<&'a [u8]> {
        self.0.split_off(..usize::try_from(count).ok()?)
    }

    fn fixed(&mut self, count: u64) -> Option<u64> {
        let bytes = self.take(count)?.iter().rev();
        Some(bytes.fold(0, |value, &byte| value << 8 | u64::from(byte)))
    }

    fn leb(&mut self) -> Option<u64> {
        let count = self.0.iter().position(|&byte| byte < 0x80)? + 1;
        let bytes = self.take(count as u64)?.iter().rev();
        Some(bytes.fold(0, |value, &byte| value << 7 | u64::from(byte & 0x7f)))
    }

    /// `form` is one of the standard's `DW_FORM_` constants.
    fn value(&mut self, form: u64) -> Option<Value<'a>> {
        let number = match form {
            0x19 => 1,
            0x0a..=0x0c | 0x11 => self.fixed(1)?,
            0x03 | 0x05 | 0x12 => self.fixed(2)?,
            0x04 | 0x06 | 0x0e | 0x13 | 0x17 => self.fixed(4)?,
            0x01 | 0x07 | 0x10 | 0x14 => self.fixed(8)?,
            0x09 | 0x0d | 0x0f | 0x15 | 0x18 => self.leb()?,
            0x08 => self.0.iter().position(|&byte| byte == 0)? as u64,
            _ => return None,
        };
        Some(match form {
            0x03 | 0x04 | 0x09 | 0x0a | 0x18 => Value::Block(self.take(number)?),
            0x08 => Value::Text(self.take(number + 1)?.split_last()?.1),
            _ => Value::Number(number),
        })
    }
}
