package cachewall.shop;

public record Shop(long id, String name, int price, String description) {}
