"""The server's side: robots' messages in, one refined Gaussian map out."""
