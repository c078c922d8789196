"""The passes of the route `hivm`, which fit our HIVM to the routines of Huawei's library."""
