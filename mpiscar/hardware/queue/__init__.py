"""Sending a campaign to IBM's service, within its budget and through any failure."""
