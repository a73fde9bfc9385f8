//! Arrays of numbers in less precision, as JSON.SET's FPHA asks for. A number becomes what Redis would then show.

use crate::{Object, Value};
use half::{bf16, f16};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FloatType {
    Brain16,
    Half16,
    Single32,
    Double64,
}

impl FloatType {
    fn round(self, number: f64) -> f64 {
        match self {
            Self::Brain16 => bf16::from_f64(number).into(),
            Self::Half16 => f16::from_f64(number).into(),
            Self::Single32 => (number as f32).into(),
            Self::Double64 => number,
        }
    }

    /// The number with the fewest digits that this type cannot tell from `number`. `None` if it is out of range.
    pub(crate) fn shortest(self, number: f64) -> Option<Value> {
        let rounded = self.round(number);
        let with_places = |places: usize| format!("{rounded:.places$e}").parse::<f64>().ok();
        Value::float(match self {
            Self::Double64 => rounded,
            Self::Single32 => (rounded as f32).to_string().parse().ok()?,
            _ => (0..17).filter_map(with_places).find(|short| self.round(*short) == rounded)?,
        })
    }

    /// Rounds the numbers with which each array begins. `None` if one is out of range.
    pub fn apply(self, value: &Value) -> Option<Value> {
        match value {
            Value::Object(object) => {
                let mut narrowed = Object::default();
                for (name, member) in object.members() {
                    narrowed.insert(name.clone(), self.apply(member)?);
                }
                Some(narrowed.into())
            }
            Value::Array(array) => {
                let numbers: Vec<f64> = array.items().iter().map_while(|item| item.as_number()?.as_f64()).collect();
                let rest = &array.items()[numbers.len()..];
                // Only an array of nothing but numbers keeps its type.
                let narrowed = |number| match rest {
                    [] => self.shortest(number),
                    _ => Value::float(self.round(number)),
                };
                let items = numbers.into_iter().map(narrowed).chain(rest.iter().map(|item| self.apply(item)));
                items.collect::<Option<Vec<_>>>().map(Value::from)
            }
            scalar => Some(scalar.clone()),
        }
    }
}
