pub mod access;
pub mod controls;
pub mod device;
pub mod devices;
pub mod overview;
pub mod products;
pub mod sign_in;
pub mod system;
