//! The model gives OpenMP's answers and knows where there are none, and scenarios can be written down.

mod model;
mod text;
