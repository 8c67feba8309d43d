use std::{
    any::Any,
    fmt,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use parking_lot::{Mutex, ReentrantMutex};

/// Is told each value of a [`Property`]. A closure `|value: &T|` is one.
pub trait PropertyListener<T>: Send + Sync + 'static {
    /// Takes a new value.
    fn config_update(&self, value: &Arc<T>);

    /// Takes the value that the property had when this listener was added.
    fn config_load(&self, value: &Arc<T>) {
        self.config_update(value);
    }
}

impl<T, F: Fn(&T) + Send + Sync + 'static> PropertyListener<T> for F {
    fn config_update(&self, value: &Arc<T>) {
        self(value);
    }
}

/// Names a listener, for [`Property::remove_listener`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ListenerId(u64);

/// A listener panicked. The others still got the value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a listener panicked")]
pub struct ListenerPanicked;

/// A value that changes, and its listeners. Clones share both.
///
/// It starts without a value, and listeners hear nothing until it has one: an empty source never
/// wipes rules. A data source's property keeps that source running.
pub struct Property<T> {
    shared: Arc<Shared<T>>,
    owner: Option<Arc<dyn Any + Send + Sync>>,
}

struct Shared<T> {
    /// Held while listeners run, so that they hear the values in order.
    delivering: ReentrantMutex<()>,
    state: Mutex<State<T>>,
}

struct State<T> {
    value: Option<Arc<T>>,
    delivered: bool,
    listeners: Vec<(ListenerId, Arc<dyn PropertyListener<T>>)>,
    listeners_added: u64,
}

impl<T> State<T> {
    fn is_due(&self, listener: ListenerId, value: &Arc<T>) -> bool {
        self.value.as_ref().is_some_and(|current| Arc::ptr_eq(current, value))
            && self.listeners.iter().any(|(id, _)| *id == listener)
    }
}

impl<T: 'static> Property<T> {
    /// A property without a value.
    pub fn new() -> Self {
        let state =
            State { value: None, delivered: true, listeners: Vec::new(), listeners_added: 0 };
        let shared = Shared { delivering: ReentrantMutex::new(()), state: Mutex::new(state) };
        Self { shared: Arc::new(shared), owner: None }
    }

    /// A handle on the same property that also keeps `owner` alive, such as what feeds it.
    pub fn keeping(&self, owner: Arc<dyn Any + Send + Sync>) -> Self {
        Self { shared: self.shared.clone(), owner: Some(owner) }
    }

    /// The current value.
    pub fn value(&self) -> Option<Arc<T>> {
        self.shared.state.lock().value.clone()
    }

    /// Adds a listener, and gives it the current value if there is one.
    pub fn add_listener(&self, listener: impl PropertyListener<T>) -> ListenerId {
        let _in_order = self.shared.delivering.lock();
        if let Some(value) = self.value() {
            listener.config_load(&value);
        }
        let mut state = self.shared.state.lock();
        state.listeners_added += 1;
        let id = ListenerId(state.listeners_added);
        state.listeners.push((id, Arc::new(listener)));
        id
    }

    /// Removes a listener. It is not called again once this returns.
    pub fn remove_listener(&self, id: ListenerId) {
        let _in_order = self.shared.delivering.lock();
        self.shared.state.lock().listeners.retain(|(other, _)| *other != id);
    }

    /// Sets the value and tells the listeners, unless they already have an equal one. Returns
    /// whether they were told.
    pub fn update_value(&self, value: impl Into<Arc<T>>) -> Result<bool, ListenerPanicked>
    where
        T: PartialEq,
    {
        let value = value.into();
        let _in_order = self.shared.delivering.lock();
        let listeners = {
            let mut state = self.shared.state.lock();
            if state.delivered && state.value.as_ref() == Some(&value) {
                return Ok(false);
            }
            state.value = Some(value.clone());
            state.listeners.clone()
        };
        let mut delivered = true;
        for (id, listener) in listeners {
            // An earlier listener may have removed this one, or told everyone a newer value.
            if self.shared.state.lock().is_due(id, &value) {
                let told = catch_unwind(AssertUnwindSafe(|| listener.config_update(&value)));
                delivered &= told.is_ok();
            }
        }
        self.shared.state.lock().delivered = delivered;
        if delivered { Ok(true) } else { Err(ListenerPanicked) }
    }
}

impl<T: 'static> Default for Property<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Clone for Property<T> {
    fn clone(&self) -> Self {
        Self { shared: self.shared.clone(), owner: self.owner.clone() }
    }
}

impl<T: fmt::Debug + 'static> fmt::Debug for Property<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Property").field(&self.value()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(property: &Property<u8>) -> (ListenerId, Arc<Mutex<Vec<u8>>>) {
        let heard = Arc::new(Mutex::new(Vec::new()));
        let log = heard.clone();
        (property.add_listener(move |value: &u8| log.lock().push(*value)), heard)
    }

    #[test]
    fn a_listener_hears_each_change_until_it_is_removed() {
        let property = Property::new();
        let (id, early) = record(&property);
        assert_eq!(property.update_value(1), Ok(true));
        assert_eq!(property.update_value(1), Ok(false));
        let (_, late) = record(&property);
        property.remove_listener(id);
        assert_eq!(property.update_value(2), Ok(true));
        assert_eq!((early.lock().clone(), late.lock().clone()), (vec![1], vec![1, 2]));
    }

    #[test]
    fn a_value_that_made_a_listener_panic_is_delivered_again() {
        let property = Property::new();
        let faulty = property.add_listener(|_: &u8| panic!("on purpose"));
        let (_, heard) = record(&property);
        assert_eq!(property.update_value(1), Err(ListenerPanicked));
        property.remove_listener(faulty);
        assert_eq!(property.update_value(1), Ok(true));
        assert_eq!(*heard.lock(), [1, 1]);
    }
}
