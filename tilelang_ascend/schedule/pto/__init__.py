"""Passes that leave only what PTO, Huawei's tile library, can do on A2 and A3."""
