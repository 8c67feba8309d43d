//! The spellings that are accepted for each type of field.

use std::sync::Arc;

use super::node::Value;

pub(crate) trait Scalar: Sized {
    /// What an error says that the field must be.
    const EXPECTED: &str;

    fn from_value(value: &Value<'_>) -> Option<Self>;
}

impl Scalar for f64 {
    const EXPECTED: &str = "a number, such as 1000 or 0.5";

    fn from_value(value: &Value<'_>) -> Option<Self> {
        let number = match value {
            Value::Integer(number) => *number as f64,
            Value::Float(number) => *number,
            Value::Text(text) | Value::Word(text) => text.trim().parse().ok()?,
            _ => return None,
        };
        // Adding zero turns -0 into 0.
        number.is_finite().then_some(number + 0.0)
    }
}

impl Scalar for i64 {
    const EXPECTED: &str = "a whole number";

    fn from_value(value: &Value<'_>) -> Option<Self> {
        match value {
            Value::Integer(number) => Some(*number),
            Value::Text(text) | Value::Word(text) if let Ok(number) = text.trim().parse() => {
                Some(number)
            }
            _ => f64::from_value(value)
                .filter(|number| number.fract() == 0.0 && number.abs() < i64::MAX as f64)
                .map(|number| number as i64),
        }
    }
}

impl Scalar for i32 {
    const EXPECTED: &str = "a whole number from -2147483648 to 2147483647";

    fn from_value(value: &Value<'_>) -> Option<Self> {
        i64::from_value(value)?.try_into().ok()
    }
}

impl Scalar for u32 {
    const EXPECTED: &str = "a whole number from 0 to 2147483647";

    fn from_value(value: &Value<'_>) -> Option<Self> {
        i32::from_value(value)?.try_into().ok()
    }
}

impl Scalar for bool {
    const EXPECTED: &str = "true or false";

    fn from_value(value: &Value<'_>) -> Option<Self> {
        match value {
            Value::Bool(flag) => Some(*flag),
            Value::Integer(number @ (0 | 1)) => Some(*number == 1),
            Value::Text(text) | Value::Word(text) => {
                match text.trim().to_ascii_lowercase().as_str() {
                    "true" | "yes" | "on" | "1" => Some(true),
                    "false" | "no" | "off" | "0" => Some(false),
                    _ => None,
                }
            }
            _ => None,
        }
    }
}

impl Scalar for Arc<str> {
    const EXPECTED: &str = "text";

    fn from_value(value: &Value<'_>) -> Option<Self> {
        match value {
            Value::Text(text) | Value::Word(text) => Some(text.as_ref().into()),
            Value::Null | Value::List(_) | Value::Object(_) => None,
            number_or_flag => Some(number_or_flag.to_string().into()),
        }
    }
}
