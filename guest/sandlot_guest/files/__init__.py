"""Operations on the sandbox's files."""
