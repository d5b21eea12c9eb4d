"""One codec for each wire format, data in and data out. A provider is a row of data over a codec."""
