<%@ include file="database.jspf" %><%@ page contentType="application/json" %>
{"title": "Product 20", "prices": [<% try (Connection database = connect();
        ResultSet row = database.createStatement().executeQuery("SELECT price, count(*) FROM products GROUP BY price")) {
    while (row.next()) { %><%= row.isFirst() ? "" : "," %>[<%= row.getInt(1) %>, <%= row.getInt(2) %>]<% }
} %>]}
