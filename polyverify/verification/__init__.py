"""Searches for the evidence that the checker replays: links, split trees and witnesses."""
